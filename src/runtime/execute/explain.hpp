#pragma once

#include "runtime/execute/plan.hpp"

// Turns the runtime's own structures into the public reports.

namespace offramp::runtime {

std::vector<NodeName> node_names(const ir::Sources& sources);

StepTime evaluation_time(const ir::Node& node, double seconds, const Environment& environment);

/// Appends the partitions, transfers, refusals and fusions of one graph and of those nested in it.
/// `outside` says where its inputs come from, and where its outputs go.
void explain(PlanCache& planner, const Placement& placement, const Environment& environment,
             const std::string& scope, const PortMemories& outside, Explanation& explanation);

}  // namespace offramp::runtime
