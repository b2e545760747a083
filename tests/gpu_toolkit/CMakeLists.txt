# Tests that need a device. The programs of the back ends with generated kernels instantiate them.
offramp_sources(sources suite)
add_library(offramp_gpu_suite OBJECT ${sources})
target_compile_options(offramp_gpu_suite PRIVATE $<$<CONFIG:Release>:-O0>)
target_precompile_headers(offramp_gpu_suite PRIVATE
                          ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp <gtest/gtest.h>)
target_link_libraries(offramp_gpu_suite PUBLIC offramp_harness offramp_gpu)

offramp_test(gpu_toolkit FOLDERS offline LINKS offramp_harness offramp_gpu)

add_executable(gpu_timer EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/gpu_timer.cpp)
target_link_libraries(gpu_timer PRIVATE offramp_api)
foreach(backend cuda vulkan opencl)
  if(TARGET offramp_${backend}_module)
    add_dependencies(gpu_timer offramp_${backend}_module)
  endif()
endforeach()
if(TARGET offramp_cuda)
  target_link_libraries(gpu_timer PRIVATE offramp_cuda)
  target_compile_definitions(gpu_timer PRIVATE OFFRAMP_TIMER_HAS_CUDA)
endif()
