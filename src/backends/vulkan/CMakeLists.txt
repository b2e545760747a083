option(OFFRAMP_VULKAN "Build the Vulkan back end if the loader and shaderc's header are found" ON)
if(NOT OFFRAMP_VULKAN)
  message(STATUS "Offramp: no Vulkan back end, because OFFRAMP_VULKAN is off")
  return()
endif()

find_package(Vulkan 1.3 QUIET)
find_path(OFFRAMP_SHADERC_DIR shaderc/shaderc.h HINTS ${Vulkan_INCLUDE_DIRS})
if(NOT Vulkan_FOUND OR NOT OFFRAMP_SHADERC_DIR)
  message(STATUS "Offramp: no Vulkan back end, because it needs the headers and loader of "
                 "Vulkan 1.3 and shaderc's header (libvulkan-dev, libshaderc-dev)")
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

offramp_layer(vulkan FOLDERS driver LINKS offramp_gpu Vulkan::Vulkan ${CMAKE_DL_LIBS} COLD)
target_include_directories(offramp_vulkan SYSTEM PRIVATE ${OFFRAMP_SHADERC_DIR})
target_include_directories(offramp_vulkan PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# shaderc is opened at run time, so that a newer one brings cooperative matrices without a new
# build. Debian 12's shared library does not load, so its static one is linked in as the fallback.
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
