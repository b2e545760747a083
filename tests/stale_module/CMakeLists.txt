# A module from another build, which the library must refuse.
offramp_module(stale NO_INSTALL SOURCES module.cpp)
