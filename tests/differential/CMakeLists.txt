offramp_test(differential FOLDERS . LINKS offramp_harness)
