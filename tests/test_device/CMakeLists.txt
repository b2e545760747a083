# The test-only device: a module like any other, never installed and never listed.
offramp_sources(sources .)
offramp_module(test NO_INSTALL SOURCES ${sources})
add_dependencies(offramp_test_module offramp_stale_module)
