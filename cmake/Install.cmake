# A wheel holds the library, its modules and the program. Any other installation adds the headers and
# the files behind find_package(offramp) and pkg-config.

file(RELATIVE_PATH library_from_program /${OFFRAMP_PROGRAM_DESTINATION}
     /${OFFRAMP_LIBRARY_DESTINATION})
set_target_properties(offramp_cli PROPERTIES INSTALL_RPATH $ORIGIN/${library_from_program})
install(TARGETS offramp_cli RUNTIME DESTINATION ${OFFRAMP_PROGRAM_DESTINATION})
install(TARGETS offramp EXPORT offramp LIBRARY DESTINATION ${OFFRAMP_LIBRARY_DESTINATION})

set(OFFRAMP_BUNDLED_LICENSES "" CACHE PATH "The notices of the libraries that a wheel has linked in")
if(OFFRAMP_BUNDLED_LICENSES)
  install(DIRECTORY ${OFFRAMP_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
endif()

if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/offramp)
  write_basic_package_version_file(offramp-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(DIRECTORY include/offramp TYPE INCLUDE)
  install(EXPORT offramp NAMESPACE offramp:: FILE offramp-config.cmake DESTINATION ${package_folder})
  install(FILES ${PROJECT_BINARY_DIR}/offramp-config-version.cmake DESTINATION ${package_folder})

  file(RELATIVE_PATH prefix_from_pc_folder /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
  configure_file(cmake/offramp.pc.in offramp.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/offramp.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

  # Releases keep the API, but not the layout of its structs.
  set_target_properties(offramp PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION
                        ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
