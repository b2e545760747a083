#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/cuda/codegen/call.hpp"
#include "toolkits/gpu/host/plan_builder.hpp"

namespace offramp::cuda {

/// One way to do a step.
struct Route {
  /// Such as "cuDNN"; may be empty.
  std::string name;
  /// At most one of them is a library's. Most routes are never taken, so they are made on demand.
  std::function<std::vector<Call>()> calls;
  /// Too slow to be worth timing; taken only where no other route works.
  bool is_last_resort = false;
};

struct Step {
  std::string name;
  ir::Sources sources;
  /// The most promising first. One of them calls no library, and so always works.
  std::vector<Route> routes;
  /// False for a step so small that any route takes as long as its launch.
  bool is_worth_timing = true;
};

/// A partition at one shape, before any code is compiled or any route chosen.
struct Plan : gpu::Places {
  std::vector<Step> steps;

  std::byte* address(Location location, const device::Arguments& arguments) const {
    const device::Region region = resolve(location, arguments);
    return region.buffer != nullptr ? region.address() : nullptr;
  }
};

}  // namespace offramp::cuda
