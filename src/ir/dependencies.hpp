#pragma once

#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace offramp::ir {

/// What must run before a node: the producers of its inputs, and the nodes that define the symbols
/// it uses. The graph must not change while this is in use.
class Dependencies {
 public:
  explicit Dependencies(const Graph& graph);

  /// `NodeId::None` for a symbol that is known on entry to the graph.
  NodeId definer(const Dim& symbol) const;
  /// May hold repeats.
  std::vector<NodeId> of(NodeId id) const;

 private:
  const Graph* graph_;
  std::unordered_map<std::uint64_t, NodeId> definers_;
};

}  // namespace offramp::ir
