set(TIMVX_ROOT "$ENV{TIMVX_ROOT}" CACHE PATH "Where TIM-VX is installed")
find_path(OFFRAMP_TIMVX_INCLUDE_DIR tim/vx/context.h HINTS ${TIMVX_ROOT} PATH_SUFFIXES include)
find_library(OFFRAMP_TIMVX_LIBRARY tim-vx HINTS ${TIMVX_ROOT} PATH_SUFFIXES lib)
if(NOT OFFRAMP_TIMVX_INCLUDE_DIR OR NOT OFFRAMP_TIMVX_LIBRARY)
  message(STATUS "Offramp: no TIM-VX back end, because its SDK was not found (set TIMVX_ROOT)")
  return()
endif()

offramp_sources(sources .)
offramp_module(timvx SOURCES ${sources}
               LINKS offramp_whole_graph offramp_graph_builder ${OFFRAMP_TIMVX_LIBRARY})
target_include_directories(offramp_timvx_module SYSTEM PRIVATE ${OFFRAMP_TIMVX_INCLUDE_DIR})
target_compile_options(offramp_timvx_module PRIVATE $<$<CONFIG:Release>:-O1>)
