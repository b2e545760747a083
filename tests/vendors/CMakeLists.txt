# The back ends that hand partitions to a vendor's compiler. Doubles of vendors' libraries are built
# in a folder that Offramp never searches, and are never installed.
set(doubles ${PROJECT_BINARY_DIR}/doubles)

offramp_sources(sources suite)
add_library(offramp_vendor_suite OBJECT ${sources})
target_include_directories(offramp_vendor_suite PUBLIC .)
target_compile_definitions(offramp_vendor_suite PUBLIC DOUBLES_FOLDER="${doubles}")
target_compile_options(offramp_vendor_suite PRIVATE $<$<CONFIG:Release>:-O0>)
target_link_libraries(offramp_vendor_suite PUBLIC offramp_harness GTest::gmock)

function(offramp_double target folder name)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O0>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${doubles}/${folder}
                        RUNTIME_OUTPUT_DIRECTORY ${doubles}/${folder})
  add_dependencies(vendors_test ${target})
endfunction()

offramp_test(vendors FOLDERS programs LINKS offramp_vendor_suite offramp_whole_graph offramp_harness GTest::gmock)
add_dependencies(vendors_test offramp_openvino_module offramp_cann_module)

add_library(ascendcl_double MODULE doubles/cann/ascendcl.cpp)
target_link_libraries(ascendcl_double PRIVATE offramp)
offramp_double(ascendcl_double cann/lib64 ascendcl)

add_executable(atc_double doubles/cann/atc.cpp)
target_link_libraries(atc_double PRIVATE offramp_formats)
offramp_double(atc_double cann/bin atc)

# Without the DDK, the back end's sources are built against its double.
if(TARGET offramp_hiai_module)
  add_dependencies(vendors_test offramp_hiai_module)
else()
  add_library(hiai_double SHARED doubles/hiai/interpret.cpp doubles/hiai/service.cpp)
  target_include_directories(hiai_double PUBLIC doubles/hiai/include)
  target_link_libraries(hiai_double PRIVATE offramp_formats offramp)
  offramp_double(hiai_double hiai hiai)

  offramp_sources(sources ${PROJECT_SOURCE_DIR}/src/backends/hiai)
  offramp_module(hiai_on_double NO_INSTALL SOURCES ${sources}
                 LINKS offramp_whole_graph offramp_graph_builder hiai_double)
  offramp_double(offramp_hiai_on_double_module hiai offramp_hiai)
  target_compile_definitions(vendors_test PRIVATE HIAI_IS_A_DOUBLE)
endif()

# The simulator takes seconds to start, so all its tests share one process.
if(TARGET offramp_timvx_module)
  add_executable(timvx_test timvx_test.cpp)
  target_compile_options(timvx_test PRIVATE $<$<CONFIG:Release>:-O0>)
  target_link_libraries(timvx_test PRIVATE offramp_vendor_suite offramp_harness GTest::gtest_main)
  add_dependencies(timvx_test offramp_timvx_module)
  add_dependencies(tests timvx_test)
  # The vendor's simulator lies beside the library, as in its PyPI package.
  cmake_path(SET simulator NORMALIZE ${TIMVX_ROOT}/../../prebuilt-sdk/x86_64_linux)
  add_test(NAME TimVx COMMAND timvx_test
           --gtest_filter=TimVx.*:TimVxRefusals.*:*quantized_uint8_ops:*quantized_borders:*idle_ops:*the_window)
  if(EXISTS ${simulator})
    set_property(TEST TimVx PROPERTY ENVIRONMENT VIVANTE_SDK_DIR=${simulator}
                 LD_LIBRARY_PATH=${simulator}/lib VSIMULATOR_CONFIG=GCNANOULTRA31_VIP2_PID0X15
                 VSIMULATOR_CONTIGUOUS_SIZE=268435456)
  endif()
  set_tests_properties(TimVx PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  \\] 0 tests" COST 1000)
endif()
