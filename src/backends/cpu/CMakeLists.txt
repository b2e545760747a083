# Only Highway's headers are used. No file gets instruction-set flags: kernels/isa_*.cpp enable
# theirs function by function, so that shared inline code stays runnable everywhere.
offramp_find_header(highway hwy/highway.h libhwy-dev)
offramp_layer(cpu FOLDERS ${CMAKE_CURRENT_SOURCE_DIR}
              LINKS offramp_device offramp_passes offramp_highway)
target_compile_options(offramp_cpu PRIVATE -fno-math-errno $<$<BOOL:${EMSCRIPTEN}>:-O2>)

# Each of these compiles the same templates for an instruction set of its own.
offramp_sources(kernels kernels)
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
