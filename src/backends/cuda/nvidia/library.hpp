#pragma once

#include <string>

#include "platform/shared_library.hpp"

namespace offramp::cuda {

/// One of NVIDIA's libraries: the copy that the process already has; or else one from NVIDIA's pip
/// packages, the system, or the toolkit. Throws a DeviceError that begins with `if_missing`.
SharedLibrary open_library(const std::string& file, const std::string& if_missing);

}  // namespace offramp::cuda
