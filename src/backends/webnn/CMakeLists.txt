# Only the browser build links this. Elsewhere the target serves the linter.
offramp_layer(webnn FOLDERS . LINKS offramp_whole_graph offramp_graph_builder offramp_json COLD)
set_target_properties(offramp_webnn PROPERTIES EXCLUDE_FROM_ALL ON)
