#pragma once

#include <string>
#include <vector>

#include "tools/cli/commands.hpp"
#include "tools/io/npz.hpp"

namespace offramp::cli {

/// One name for each line. None if `path` is empty.
std::vector<std::string> read_labels(const std::string& path);

/// Prints each output's type, first values, range and mean, and its top classes if they are asked
/// for.
void print_summary(const Request& request, const io::Archive& outputs,
                   const std::vector<std::string>& labels);

}  // namespace offramp::cli
