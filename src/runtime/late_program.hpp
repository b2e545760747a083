#pragma once

#include "ir/graph.hpp"
#include "runtime/control_flow.hpp"

namespace offramp::runtime {

/// Drives a Deferred node: builds and compiles its graph for the inputs at hand, and keeps a few.
std::shared_ptr<const ControlFlow> make_late_program(
    const ir::Node& node, const std::shared_ptr<const Environment>& environment);

}  // namespace offramp::runtime
