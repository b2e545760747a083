#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/cuda/codegen/call.hpp"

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
class Plan {
 public:
  std::vector<Step> steps;
  runtime::Layout layout;

  /// Makes memory that the layout does not know of addressable, and keeps it alive.
  Location add_buffer(std::shared_ptr<const Buffer> buffer);
  std::byte* address(Location location, const runtime::Arguments& arguments) const;

 private:
  /// Their block numbers count down from -2.
  std::vector<std::shared_ptr<const Buffer>> buffers_;
};

}  // namespace offramp::cuda
