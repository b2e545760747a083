# What the back ends that hand whole partitions to a vendor's compiler share.
offramp_layer(whole_graph FOLDERS . LINKS offramp_runtime offramp_passes COLD)
