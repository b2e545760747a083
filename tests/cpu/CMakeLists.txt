offramp_test(cpu FOLDERS ${CMAKE_CURRENT_SOURCE_DIR} LINKS offramp_cpu offramp_runtime)
# Unoptimised, the emulated kernels would take minutes to run. Their wide vectors never cross an ABI.
set_source_files_properties(wide_kernels.cpp PROPERTIES COMPILE_OPTIONS "-O1;-Wno-psabi"
                                                        SKIP_PRECOMPILE_HEADERS ON)
