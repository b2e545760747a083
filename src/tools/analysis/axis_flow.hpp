#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace offramp {

/// The axes along which an op treats each position apart from all others, and in the same way.
struct AxisFlow {
  /// An axis whose positions the op combines, moves or tells apart.
  static constexpr int mixed = -1;

  /// For each axis of each input, the axis of the output that it becomes, or `mixed`.
  std::vector<std::vector<int>> inputs;
  /// Whether an input of size 1 along such an axis serves all of the output's positions.
  bool broadcasts = true;
};

/// None for an op that is not known to keep any axis apart, and for Reshape and control flow,
/// which this cannot describe.
std::optional<AxisFlow> axis_flow(const ir::Graph& graph, const ir::Node& node);

}  // namespace offramp
