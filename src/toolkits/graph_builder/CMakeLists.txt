# What the back ends share whose vendors build graphs op by op.
offramp_layer(graph_builder FOLDERS . LINKS offramp_passes COLD)
