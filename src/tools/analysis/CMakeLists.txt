# The tools that look into a model, and the forms that their reports take.
offramp_layer(analysis FOLDERS . LINKS offramp_api offramp_json COLD)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS explain_page.html)
file(READ explain_page.html page)
file(CONFIGURE OUTPUT explain_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
target_include_directories(offramp_analysis PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
