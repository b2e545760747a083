# Needs nothing at build time: OpenVINO's C library is opened at run time.
set(OFFRAMP_OPENVINO_HEADERS "" CACHE PATH
    "OpenVINO's include folder, to check this back end's declarations against")
offramp_sources(sources .)
offramp_module(openvino SOURCES ${sources} LINKS offramp_whole_graph offramp_formats)
target_compile_options(offramp_openvino_module PRIVATE $<$<CONFIG:Release>:-O1>)
if(OFFRAMP_OPENVINO_HEADERS)
  target_include_directories(offramp_openvino_module SYSTEM PRIVATE ${OFFRAMP_OPENVINO_HEADERS})
  target_compile_definitions(offramp_openvino_module PRIVATE OFFRAMP_VENDOR_HEADERS)
endif()
