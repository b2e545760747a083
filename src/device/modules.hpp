#pragma once

#include <string>

#include "device/backend.hpp"

namespace offramp::device {

/// Loads libofframp_NAME.so, once per process, from the folders in OFFRAMP_MODULE_PATH or else from
/// beside this library. Null if there is no such file; throws a DeviceError if it cannot be used.
const Backend* load_module(const std::string& name);

/// For the user, when `load_module` finds none for the name of a back end.
std::string why_missing(const std::string& name);

}  // namespace offramp::device
