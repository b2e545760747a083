#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "offramp/options.hpp"

// Options by name, for every front end. Both functions throw an InputError that names the option at
// fault. They are not public, so the command line and the Python binding link their own copy.

namespace offramp {

/// Sets those that the members of `object` name. Members in `others` are the caller's to read.
void read_options(const nlohmann::ordered_json& object, const std::vector<std::string>& others,
                  Options& options);

/// `text` is a word, names with commas between them, or else JSON. A key that is not in the table
/// is taken for a device's own.
void set_option(const std::string& key, const std::string& text, Options& options);

}  // namespace offramp
