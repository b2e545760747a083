# The three kinds of target. Each takes every source file in its folders, so that adding an op, a
# pass or a test touches no build file.

function(offramp_sources result)
  list(TRANSFORM ARGN APPEND "/*.[ch]pp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Compiles a folder's files a few at a time. Most of a file's time goes to the headers and templates
# that it shares with its neighbours, so this about halves every build and the linter's run. The price
# is that names local to a file must differ within a folder.
function(offramp_compile_together target)
  if(NOT OFFRAMP_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    math(EXPR seen_${folder} "0${seen_${folder}} + 1")
    math(EXPR batch "(${seen_${folder}} - 1) / 8")
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# A static library offramp_NAME. COLD marks code that runs once per load, where compiling fast
# matters more than running fast.
function(offramp_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COLD" "" "FOLDERS;LINKS;NOT_IN_BROWSER")
  offramp_sources(sources ${arg_FOLDERS})
  if(EMSCRIPTEN AND arg_NOT_IN_BROWSER)
    list(TRANSFORM arg_NOT_IN_BROWSER PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/${arg_FOLDERS}/)
    list(REMOVE_ITEM sources ${arg_NOT_IN_BROWSER})
  endif()
  add_library(offramp_${name} STATIC ${sources})
  set_target_properties(offramp_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(offramp_${name}
                             PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(offramp_${name} PUBLIC OFFRAMP_VERSION="${PROJECT_VERSION}")
  target_link_libraries(offramp_${name} PUBLIC ${arg_LINKS})
  # GCC lets the layers above it share the platform's, but for the CPU's, whose maths flags differ.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT name MATCHES "^(support|platform|cpu)")
    target_precompile_headers(offramp_${name} REUSE_FROM offramp_platform)
  else()
    target_precompile_headers(offramp_${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp)
  endif()
  offramp_compile_together(offramp_${name})
  if(arg_COLD AND NOT EMSCRIPTEN)
    target_compile_options(offramp_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# A back end loaded on demand: libofframp_NAME.so, which exports only its entry point.
function(offramp_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_INSTALL" "" "SOURCES;LINKS")
  add_library(offramp_${name}_module MODULE ${arg_SOURCES})
  set_target_properties(offramp_${name}_module PROPERTIES OUTPUT_NAME offramp_${name})
  target_link_libraries(offramp_${name}_module PRIVATE offramp_device ${arg_LINKS})
  target_link_options(offramp_${name}_module PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs)
  if(NOT arg_NO_INSTALL)
    install(TARGETS offramp_${name}_module LIBRARY DESTINATION ${OFFRAMP_LIBRARY_DESTINATION})
  endif()
endfunction()

# A GoogleTest program NAME_test.
function(offramp_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LINKS")
  offramp_sources(sources ${arg_FOLDERS})
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE $<$<CONFIG:Release>:-O0>)
  target_link_libraries(${name}_test PRIVATE ${arg_LINKS} GTest::gtest_main)
  target_precompile_headers(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp
                            <gtest/gtest.h>)
  offramp_compile_together(${name}_test)
  add_dependencies(tests ${name}_test)
  gtest_discover_tests(${name}_test NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

include(GNUInstallDirs)
if(SKBUILD)
  set(OFFRAMP_LIBRARY_DESTINATION offramp/lib)
  set(OFFRAMP_PROGRAM_DESTINATION offramp/bin)
else()
  set(OFFRAMP_LIBRARY_DESTINATION ${CMAKE_INSTALL_LIBDIR})
  set(OFFRAMP_PROGRAM_DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()
