#pragma once

#include <span>

#include "ir/graph.hpp"
#include "offramp/report.hpp"

namespace offramp::runtime {

/// Fills in the arithmetic and the traffic of the timed steps that ran `nodes`. A step is matched
/// to nodes by the names in the model, and steps that ran one node together share it by their
/// times.
void add_costs(const ir::Graph& graph, std::span<const ir::NodeId> nodes, const Bindings& bindings,
               std::span<StepTime> steps);

}  // namespace offramp::runtime
