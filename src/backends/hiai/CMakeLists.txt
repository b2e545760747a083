set(HIAI_DDK_ROOT "$ENV{HIAI_DDK_ROOT}" CACHE PATH "Where the HiAI DDK is unpacked")

# Packaged DDKs keep all headers in one folder; the open-source release has several.
set(include_dirs "")
set(libraries "")
foreach(header graph/op/all_ops.h hiai_ir_build.h HiAiModelManagerService.h)
  string(MAKE_C_IDENTIFIER ${header} id)
  find_path(OFFRAMP_${id}_DIR ${header} HINTS ${HIAI_DDK_ROOT} NO_CMAKE_FIND_ROOT_PATH
            PATH_SUFFIXES include ai_ddk_lib/include api/framework api/framework/model_builder
                          api/framework/compatible)
  list(APPEND include_dirs ${OFFRAMP_${id}_DIR})
endforeach()
foreach(name hiai hiai_ir hiai_ir_build)
  find_library(OFFRAMP_${name}_LIBRARY ${name} HINTS ${HIAI_DDK_ROOT} NO_CMAKE_FIND_ROOT_PATH
               PATH_SUFFIXES lib64 lib ai_ddk_lib/lib64)
  list(APPEND libraries ${OFFRAMP_${name}_LIBRARY})
endforeach()
if("${include_dirs};${libraries}" MATCHES "NOTFOUND")
  message(STATUS "Offramp: no HiAI back end, because its DDK was not found (set HIAI_DDK_ROOT)")
  return()
endif()

offramp_sources(sources .)
offramp_module(hiai SOURCES ${sources} LINKS offramp_whole_graph offramp_graph_builder ${libraries})
target_include_directories(offramp_hiai_module SYSTEM PRIVATE ${include_dirs}
                           ${HIAI_DDK_ROOT}/api/infra)
target_compile_options(offramp_hiai_module PRIVATE $<$<CONFIG:Release>:-O1>)
