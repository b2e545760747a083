#pragma once

#include "runtime/execute/plan.hpp"

// Turns the runtime's own structures into the public reports.

namespace offramp::runtime {

std::vector<NodeName> node_names(const ir::Sources& sources);

/// For a transfer or an evaluated node.
StepTime step_time(const Step& step, double seconds, const Environment& environment);

/// Appends the partitions, transfers, refusals and fusions of one graph and of those nested in it.
void explain(const Schedule& schedule, Planner& planner, const Placement& placement,
             const Environment& environment, const std::string& scope, Explanation& explanation);

}  // namespace offramp::runtime
