offramp_layer(gpu FOLDERS . LINKS offramp_device offramp_passes)
