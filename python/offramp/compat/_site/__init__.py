"""The folder that `offramp.compat.install` puts on `sys.path`."""
