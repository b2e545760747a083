if(TARGET offramp_vulkan)
  offramp_test(vulkan FOLDERS . LINKS offramp_gpu_suite offramp_vulkan)
  add_dependencies(vulkan_test offramp_vulkan_module)
endif()
