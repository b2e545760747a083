#pragma once

#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace offramp::passes {

/// The nodes of each group in a graph, of whatever types they are. See group.hpp.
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

}  // namespace offramp::passes
