if(TARGET offramp_halide)
  offramp_test(halide FOLDERS . LINKS offramp_gpu_suite)
  add_dependencies(halide_test offramp_halide_module)
endif()
