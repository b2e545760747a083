# The browser build: the folder `package` of the build tree becomes what `npm pack` takes.

set(package ${PROJECT_BINARY_DIR}/package)
set(exported malloc free offramp_web_devices offramp_web_load offramp_web_run offramp_web_session
             offramp_web_explain)
list(TRANSFORM exported PREPEND _)
list(JOIN exported "," exported)

add_executable(runtime fmt.cpp $<TARGET_OBJECTS:offramp_binding>)
set_target_properties(runtime PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${package})
target_compile_definitions(runtime PRIVATE "FMT_STATIC_THOUSANDS_SEPARATOR=','")
target_link_libraries(runtime PRIVATE offramp_binding)
# Above -O2, Emscripten renames the exports that src/engine.ts wraps by hand.
target_link_options(runtime PRIVATE -O2 --no-entry -sEXPORTED_FUNCTIONS=${exported} -sEXPORT_ES6
                    -sENVIRONMENT=web,worker -sFILESYSTEM=0 -sAUTO_NATIVE_LIBRARIES=0 -sALLOW_MEMORY_GROWTH
                    -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB -Wl,--stack-first
                    --js-library=${CMAKE_CURRENT_SOURCE_DIR}/imports.js)

find_program(TSC tsc NO_CMAKE_FIND_ROOT_PATH)
if(NOT TSC)
  message(FATAL_ERROR "The browser build needs TypeScript's tsc; `./dev web` installs it")
endif()
add_custom_target(scripts ALL
                  COMMAND ${TSC} -p ${CMAKE_CURRENT_SOURCE_DIR} --outDir ${PROJECT_BINARY_DIR}/scripts
                  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_BINARY_DIR}/scripts/src ${package}
                  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_BINARY_DIR}/scripts/demo
                          ${PROJECT_BINARY_DIR}/demo)
configure_file(package.json.in ${package}/package.json @ONLY)
configure_file(../LICENSE ${package}/LICENSE COPYONLY)
configure_file(../docs/web.md ${package}/README.md COPYONLY)
configure_file(demo/index.html ${PROJECT_BINARY_DIR}/index.html COPYONLY)
