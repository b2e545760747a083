#pragma once

#include <string>

#include "tools/cli/commands.hpp"

namespace offramp::cli {

/// A write that fails leaves an existing file whole.
void save(const std::string& path, std::string_view content);

/// Throws an InputError if writing `output` would destroy a file that the request names for
/// reading, other than the model. An empty `output` is none.
void protect_given_files(const Request& request, const std::string& output);

/// The same for the model and its weights too, and for several outputs, which must also differ.
void protect_inputs(const Request& request, const std::vector<std::string>& outputs);

}  // namespace offramp::cli
