option(OFFRAMP_HALIDE "Build the Halide back end if Halide 14 and its LLVM are found" ON)
if(NOT OFFRAMP_HALIDE)
  message(STATUS "Offramp: no Halide back end, because OFFRAMP_HALIDE is off")
  return()
endif()

find_path(OFFRAMP_HALIDE_DIR Halide.h PATH_SUFFIXES halide14)
find_library(OFFRAMP_HALIDE_LIBRARY Halide14)
find_path(OFFRAMP_LLVM_DIR llvm-c/LLJIT.h PATHS /usr/lib/llvm-14/include NO_DEFAULT_PATH)
find_library(OFFRAMP_LLVM_LIBRARY LLVM-14)
if(NOT OFFRAMP_HALIDE_DIR OR NOT OFFRAMP_HALIDE_LIBRARY OR NOT OFFRAMP_LLVM_DIR
   OR NOT OFFRAMP_LLVM_LIBRARY)
  message(STATUS "Offramp: no Halide back end, because it needs Halide 14 and LLVM 14 "
                 "(libhalide14-0-dev, llvm-14-dev)")
  return()
endif()
cmake_path(GET OFFRAMP_HALIDE_LIBRARY PARENT_PATH library_dir)

offramp_layer(halide FOLDERS lowering codegen execution
              LINKS offramp_gpu ${OFFRAMP_HALIDE_LIBRARY} ${OFFRAMP_LLVM_LIBRARY} COLD)
target_include_directories(offramp_halide SYSTEM PRIVATE ${OFFRAMP_HALIDE_DIR} ${OFFRAMP_LLVM_DIR})
target_compile_definitions(offramp_halide PRIVATE OFFRAMP_HALIDE_PLUGINS="${library_dir}/halide14")
offramp_module(halide SOURCES module.cpp LINKS offramp_halide)
