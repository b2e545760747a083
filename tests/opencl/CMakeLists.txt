if(TARGET offramp_opencl)
  offramp_test(opencl FOLDERS . LINKS offramp_gpu_suite offramp_opencl)
  add_dependencies(opencl_test offramp_opencl_module)
endif()
