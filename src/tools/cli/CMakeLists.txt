offramp_find_package(CLI11 libcli11-dev)

offramp_sources(sources .)
add_executable(offramp_cli ${sources})
offramp_compile_together(offramp_cli)
set_target_properties(offramp_cli PROPERTIES OUTPUT_NAME offramp)
target_compile_options(offramp_cli PRIVATE $<$<CONFIG:Release>:-O0>)
target_precompile_headers(offramp_cli PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp
                          <nlohmann/json.hpp>)
target_link_libraries(offramp_cli
                      PRIVATE offramp offramp_api offramp_io CLI11::CLI11 offramp_json)
