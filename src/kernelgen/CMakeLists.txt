offramp_layer(kernelgen FOLDERS . LINKS offramp_runtime offramp_passes COLD)
