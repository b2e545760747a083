# Gives a target the definition of `build_id` (see src/device/build_id.hpp). It has a file of its
# own, so that a change to any source only links the modules again. The build runs this same file as
# a script.

function(offramp_identified_sources result root)
  file(GLOB_RECURSE sources ${ARGN} ${root}/include/* ${root}/src/*)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

function(offramp_add_build_id target)
  offramp_identified_sources(sources ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS)
  set(output ${PROJECT_BINARY_DIR}/build_id.cpp)
  add_custom_command(OUTPUT ${output} DEPENDS ${sources} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${output}
                             -DVERSION=${PROJECT_VERSION}
                             -DCOMPILER=${CMAKE_CXX_COMPILER_ID}-${CMAKE_CXX_COMPILER_VERSION}
                             -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  # Linters read it without a build.
  if(NOT EXISTS ${output})
    offramp_write_build_id(${PROJECT_SOURCE_DIR} ${output} ${PROJECT_VERSION}
                           ${CMAKE_CXX_COMPILER_ID}-${CMAKE_CXX_COMPILER_VERSION})
  endif()
endfunction()

function(offramp_write_build_id root output version compiler)
  offramp_identified_sources(sources ${root})
  set(hashes ${compiler})
  foreach(source IN LISTS sources)
    file(SHA256 ${source} hash)
    string(APPEND hashes ${hash})
  endforeach()
  string(SHA256 hash ${hashes})
  string(SUBSTRING ${hash} 0 16 hash)
  file(WRITE ${output} "#include \"device/build_id.hpp\"\n\n"
       "const char* offramp::device::build_id() {\n  return \"${version}+${hash}\";\n}\n")
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  offramp_write_build_id(${ROOT} ${OUTPUT} ${VERSION} ${COMPILER})
endif()
