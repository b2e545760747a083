cmake_minimum_required(VERSION 3.24)
project(offramp VERSION 0.1.0 LANGUAGES CXX)

option(OFFRAMP_BUILD_TESTS "Build the C++ tests" OFF)
option(OFFRAMP_BUILD_PYTHON "Build the Python extension" OFF)
option(OFFRAMP_UNITY_BUILD "Compile the files of a folder a few at a time" ON)
set(OFFRAMP_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Targets)
include(Dependencies)
include(BuildId)

# The layers, from the bottom up. docs/architecture.md says which may use which.
offramp_layer(support FOLDERS src/support LINKS fmt::fmt offramp_xxhash)
offramp_layer(platform FOLDERS src/platform LINKS offramp_support Threads::Threads ${CMAKE_DL_LIBS}
              NOT_IN_BROWSER child_process.cpp library_search.cpp process.cpp work_folder.cpp)
offramp_layer(tensor FOLDERS src/tensor LINKS offramp_platform)
offramp_layer(ir FOLDERS src/ir LINKS offramp_tensor)
offramp_layer(passes FOLDERS src/passes LINKS offramp_ir COLD)
offramp_layer(formats FOLDERS src/formats LINKS offramp_ir offramp_protozero offramp_re2 COLD
              NOT_IN_BROWSER onnx/ops/regex.cpp)
target_link_libraries(offramp_formats PRIVATE offramp_flatbuffers)
offramp_layer(device FOLDERS src/device LINKS offramp_ir NOT_IN_BROWSER modules.cpp)
offramp_add_build_id(offramp_device)
offramp_layer(runtime FOLDERS src/runtime LINKS offramp_device offramp_passes)

if(EMSCRIPTEN)
  set(parts toolkits/whole_graph toolkits/graph_builder backends/cpu backends/webnn)
else()
  set(parts toolkits/* backends/*)
endif()
list(TRANSFORM parts REPLACE "(.+)" "src/\\1/CMakeLists.txt")
file(GLOB parts CONFIGURE_DEPENDS ${parts})
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

offramp_layer(api FOLDERS src/api LINKS offramp_formats offramp_passes offramp_runtime offramp_cpu
                                        offramp_json)
add_subdirectory(src/tools/analysis)
add_subdirectory(web/binding)
if(EMSCRIPTEN)
  add_subdirectory(web)
  return()
endif()

add_subdirectory(src/tools/io)
add_subdirectory(src/tools/quantize)

# The shared library: the public API, and nothing else exported.
add_library(offramp SHARED $<TARGET_OBJECTS:offramp_analysis> $<TARGET_OBJECTS:offramp_api>
                           $<TARGET_OBJECTS:offramp_quantize> $<TARGET_OBJECTS:offramp_support>
                           $<TARGET_OBJECTS:offramp_tensor>)
add_library(offramp::offramp ALIAS offramp)
target_link_libraries(offramp PRIVATE offramp_api offramp_io)
target_link_options(offramp PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_compile_features(offramp PUBLIC cxx_std_20)
target_include_directories(offramp PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:include>)

add_subdirectory(src/tools/cli)
if(OFFRAMP_BUILD_PYTHON)
  add_subdirectory(python)
endif()
include(Install)

if(OFFRAMP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
  add_subdirectory(examples EXCLUDE_FROM_ALL)
endif()
