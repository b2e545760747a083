#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "offramp/export.hpp"

namespace offramp {

struct DeviceInfo {
  /// One piece of hardware.
  struct Unit {
    /// What to pass as a device, such as "cuda:1".
    std::string name;
    std::string description;
  };

  std::string name;
  bool available = false;
  /// What is missing; empty if the back end is available.
  std::string reason;
  /// The first is the one that the bare name picks.
  std::vector<Unit> units;
};

/// Every back end, available or not.
OFFRAMP_API std::vector<DeviceInfo> devices();

/// The library's version, such as "0.1.0".
OFFRAMP_API std::string_view version();

}  // namespace offramp
