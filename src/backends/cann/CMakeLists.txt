# Needs nothing at build time: AscendCL is opened, and atc started, at run time.
set(OFFRAMP_CANN_HEADERS "" CACHE PATH
    "The folder that holds acl/acl.h, to check this back end's declarations against")
offramp_sources(sources .)
offramp_module(cann SOURCES ${sources} LINKS offramp_whole_graph offramp_formats)
target_compile_options(offramp_cann_module PRIVATE $<$<CONFIG:Release>:-O1>)
if(OFFRAMP_CANN_HEADERS)
  target_include_directories(offramp_cann_module SYSTEM PRIVATE ${OFFRAMP_CANN_HEADERS})
  target_compile_definitions(offramp_cann_module PRIVATE OFFRAMP_VENDOR_HEADERS)
endif()
