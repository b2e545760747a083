# Only Highway's headers are used. No file gets instruction-set flags: kernels/isa_*.cpp enable
# theirs function by function, so that shared inline code stays runnable everywhere.
offramp_find_header(highway hwy/highway.h libhwy-dev)
offramp_layer(cpu FOLDERS ${CMAKE_CURRENT_SOURCE_DIR}
              LINKS offramp_runtime offramp_passes offramp_highway)
target_compile_options(offramp_cpu PRIVATE -fno-math-errno)

# Allocating registers loop by loop, GCC spills a sum inside the largest tiles. Its expression
# replacement undoes the interleaving of independent chains.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  file(GLOB isa_sources kernels/isa_*.cpp)
  set_source_files_properties(${isa_sources} PROPERTIES COMPILE_OPTIONS
                              "-fira-region=one;-fno-tree-ter")
endif()
