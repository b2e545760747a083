#pragma once

#include <map>

#include "device/device.hpp"

namespace offramp::test_device {

using Constants = std::map<ir::ValueId, std::shared_ptr<Buffer>>;

struct Faults {
  bool fails = false;
  /// What is added to each element of these values.
  std::map<ir::ValueId, double> errors = {};
};

/// Runs the reference evaluators over memory that the layout planner lays out, in orders drawn from
/// `seed`. `graph` and `constants` must outlive the kernel.
std::unique_ptr<device::Kernel> make_kernel(const ir::Graph& graph, const Constants& constants,
                                            const Bindings& bindings, std::uint64_t seed,
                                            Faults faults);

}  // namespace offramp::test_device
