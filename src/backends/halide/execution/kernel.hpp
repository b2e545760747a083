#pragma once

#include "backends/halide/lowering/lower.hpp"

namespace offramp::halide {

/// Compiles the plan's pipelines.
std::unique_ptr<device::Kernel> make_kernel(Plan plan, const ScheduleOverrides& overrides,
                                            const Machine& machine);

}  // namespace offramp::halide
