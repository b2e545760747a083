offramp_find_package(GTest libgtest-dev)
include(GoogleTest)

# Tests are built only on request, through this target.
add_custom_target(tests)

# Each folder with a CMakeLists.txt holds one test program.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
