option(OFFRAMP_OPENCL "Build the OpenCL back end if the headers and the loader are found" ON)
if(NOT OFFRAMP_OPENCL)
  message(STATUS "Offramp: no OpenCL back end, because OFFRAMP_OPENCL is off")
  return()
endif()

find_path(OFFRAMP_OPENCL_DIR CL/cl.h)
find_library(OFFRAMP_OPENCL_LIBRARY OpenCL)
if(NOT OFFRAMP_OPENCL_DIR OR NOT OFFRAMP_OPENCL_LIBRARY)
  message(STATUS "Offramp: no OpenCL back end, because it needs the headers and the loader "
                 "(ocl-icd-opencl-dev)")
  return()
endif()

offramp_layer(opencl FOLDERS driver LINKS offramp_gpu ${OFFRAMP_OPENCL_LIBRARY} COLD)
target_include_directories(offramp_opencl SYSTEM PUBLIC ${OFFRAMP_OPENCL_DIR})
target_compile_definitions(offramp_opencl PUBLIC CL_TARGET_OPENCL_VERSION=120)
offramp_module(opencl SOURCES module.cpp LINKS offramp_opencl)
