option(OFFRAMP_VULKAN "Build the Vulkan back end if its headers and shaderc's are found" ON)
if(NOT OFFRAMP_VULKAN)
  message(STATUS "Offramp: no Vulkan back end, because OFFRAMP_VULKAN is off")
  return()
endif()

# Only headers are needed: the loader is opened at run time.
find_package(Vulkan QUIET)
find_path(OFFRAMP_SHADERC_DIR shaderc/shaderc.h HINTS ${Vulkan_INCLUDE_DIR})
if(NOT Vulkan_INCLUDE_DIR OR Vulkan_VERSION VERSION_LESS 1.3 OR NOT OFFRAMP_SHADERC_DIR)
  message(STATUS "Offramp: no Vulkan back end, because it needs the headers of Vulkan 1.3 and "
                 "of shaderc (libvulkan-dev, libshaderc-dev)")
  return()
endif()

# The files in glsl/ become strings of the module.
file(GLOB preludes CONFIGURE_DEPENDS glsl/*.glsl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${preludes})
set(definitions "")
foreach(prelude IN LISTS preludes)
  cmake_path(GET prelude STEM name)
  file(READ ${prelude} text)
  string(APPEND definitions "constexpr const char* ${name}_glsl = R\"glsl(${text})glsl\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/glsl.inc CONTENT "@definitions@" @ONLY)

offramp_layer(vulkan FOLDERS driver LINKS offramp_gpu COLD)
target_include_directories(offramp_vulkan SYSTEM PUBLIC ${Vulkan_INCLUDE_DIR})
target_include_directories(offramp_vulkan SYSTEM PRIVATE ${OFFRAMP_SHADERC_DIR})
target_include_directories(offramp_vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# Debian 12's shared shaderc does not load, so the static one is linked in. If that is too old for
# cooperative matrices, a newer one is looked for at run time.
set(archives "")
foreach(name shaderc_combined glslang MachineIndependent GenericCodeGen OSDependent OGLCompiler
        HLSL SPIRV SPIRV-Tools-opt SPIRV-Tools)
  find_library(OFFRAMP_${name}_ARCHIVE lib${name}.a)
  if(OFFRAMP_${name}_ARCHIVE)
    list(APPEND archives ${OFFRAMP_${name}_ARCHIVE})
  endif()
endforeach()
if(OFFRAMP_shaderc_combined_ARCHIVE)
  list(JOIN archives "," archives)
  target_link_libraries(offramp_vulkan PRIVATE "$<LINK_GROUP:RESCAN,${archives}>")
  target_compile_definitions(offramp_vulkan PRIVATE OFFRAMP_BUILT_IN_SHADERC)
endif()

offramp_module(vulkan SOURCES module.cpp LINKS offramp_vulkan)
