offramp_test(core FOLDERS . LINKS offramp_harness GTest::gmock)
