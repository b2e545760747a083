#pragma once

#include <string>
#include <vector>

#include "platform/shared_library.hpp"

namespace offramp::cuda {

/// One of NVIDIA's libraries, under any of its names: the copy that the process already has; or
/// else one from NVIDIA's pip packages, the system, or the toolkit. In each of these places,
/// earlier names come first. Throws a DeviceError that begins with `if_missing`.
SharedLibrary open_library(const std::vector<std::string>& files, const std::string& if_missing);

}  // namespace offramp::cuda
