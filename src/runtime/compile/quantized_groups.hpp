#pragma once

#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace offramp::runtime {

/// The sets of nodes that a device may run as one integer op: Dequantize nodes, the op that reads
/// them, perhaps a bias and an activation, and the Quantize that alone reads the result.
class QuantizedGroups {
 public:
  QuantizedGroups() = default;
  /// Gives each group its own copy of a Dequantize that others read too. `graph` stays compact.
  explicit QuantizedGroups(ir::Graph& graph);

  /// The group that holds the node; empty if none does.
  std::span<const ir::NodeId> around(ir::NodeId id) const;

 private:
  std::vector<std::vector<ir::NodeId>> groups_;
  /// For each node; -1 for none.
  std::vector<int> group_of_;
};

}  // namespace offramp::runtime
