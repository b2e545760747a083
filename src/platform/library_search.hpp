#pragma once

#include <string>
#include <vector>

// Where the libraries that back ends open at run time may lie.

namespace offramp {

/// The paths that match a shell pattern.
std::vector<std::string> matching_paths(const std::string& pattern);

/// The same for a pattern below the site-packages of the Python environments within reach.
std::vector<std::string> python_package_files(const std::string& pattern);

}  // namespace offramp
