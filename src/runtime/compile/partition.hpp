#pragma once

#include <span>
#include <vector>

#include "ir/dependencies.hpp"
#include "runtime/compile/placement.hpp"

namespace offramp::runtime {

/// Nodes of one device that run as a unit, or else one node that runs on the host.
struct Partition {
  /// -1 on the host.
  int device = -1;
  /// How many rounds of reading sizes back from data must come first.
  int stage = 0;
  /// In topological order.
  std::vector<ir::NodeId> nodes = {};
};

/// The stage in which all of `symbols` are known, given the stage of each node.
int stage_of(const Dims& symbols, const ir::Dependencies& dependencies,
             const std::vector<int>& node_stages);

/// Per node: the first stage in which it can run.
std::vector<int> find_stages(const Placement& placement);

/// Cuts the graph into partitions that can run one after another, stage by stage. This is Kahn's
/// topological sort, draining one device's ready nodes before turning to the next, so no cycle
/// between partitions can arise. Per-shape nodes belong to none. Unless `fuses`, each has one node.
std::vector<Partition> partition(const Placement& placement, bool fuses = true);

/// What crosses the border of a set of nodes. Constants never do.
struct Border {
  ir::ValueIds inputs;
  ir::ValueIds outputs;
};

Border border_of(const ir::Graph& graph, std::span<const ir::NodeId> nodes);

/// Whether the partition lies between CPU parts and saves less time than its transfers take. Never
/// true while its shapes are open.
bool is_unprofitable_island(const Partition& part, const Placement& placement,
                            const Environment& environment);

}  // namespace offramp::runtime
