option(OFFRAMP_CUDA "Build the CUDA back end if the toolkit's and cuDNN's headers are found" ON)
if(NOT OFFRAMP_CUDA)
  message(STATUS "Offramp: no CUDA back end, because OFFRAMP_CUDA is off")
  return()
endif()

# Only headers are needed: NVIDIA's libraries are opened at run time, and NVRTC compiles the kernels.
set(toolkit_hints ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH)
set(include_dirs "")
foreach(header cuda.h nvrtc.h cublasLt.h cuda_runtime_api.h cudnn_graph.h)
  string(MAKE_C_IDENTIFIER ${header} id)
  find_path(OFFRAMP_${id}_DIR ${header} HINTS ${toolkit_hints} ${CUDNN_ROOT}
            PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
  if(NOT OFFRAMP_${id}_DIR)
    message(STATUS "Offramp: no CUDA back end, because ${header} was not found "
                   "(it needs the headers of CUDA 12 or later and of cuDNN 9)")
    return()
  endif()
  list(APPEND include_dirs ${OFFRAMP_${id}_DIR})
endforeach()
list(REMOVE_DUPLICATES include_dirs)

file(STRINGS ${OFFRAMP_cuda_h_DIR}/cuda.h version REGEX "^#define CUDA_VERSION [0-9]+")
string(REGEX MATCH "[0-9]+" version "${version}")
if(version LESS 12000)
  message(STATUS "Offramp: no CUDA back end, because the toolkit is older than CUDA 12")
  return()
endif()

# The files in device/ become strings of the module, for NVRTC to include.
file(GLOB device_headers CONFIGURE_DEPENDS device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_headers})
set(entries "")
foreach(header IN LISTS device_headers)
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/device_headers.inc CONTENT "@entries@" @ONLY)

offramp_layer(cuda FOLDERS codegen lowering nvidia execution
              LINKS offramp_gpu ${CMAKE_DL_LIBS})
target_include_directories(offramp_cuda SYSTEM PUBLIC ${include_dirs})
target_include_directories(offramp_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
offramp_module(cuda SOURCES module.cpp LINKS offramp_cuda)
