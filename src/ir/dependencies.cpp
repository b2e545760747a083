#include "ir/dependencies.hpp"

namespace offramp::ir {

Dependencies::Dependencies(const Graph& graph) : graph_(&graph) {
  for (const NodeId id : graph.nodes()) {
    for (const Dim& symbol : graph.node(id).defines) {
      definers_.emplace(symbol.hash(), id);
    }
  }
}

NodeId Dependencies::definer(const Dim& symbol) const {
  const auto found = definers_.find(symbol.hash());
  return found == definers_.end() ? NodeId::None : found->second;
}

std::vector<NodeId> Dependencies::of(NodeId id) const {
  std::vector<NodeId> needed;
  for (const ValueId input : graph_->node(id).inputs) {
    if (input != ValueId::None) {
      needed.push_back(graph_->producer(input));
    }
  }
  if (!definers_.empty()) {
    for (const Dim& symbol : graph_->symbols_of(id)) {
      needed.push_back(definer(symbol));
    }
  }
  std::erase_if(needed, [&](NodeId other) { return other == NodeId::None || other == id; });
  return needed;
}

}  // namespace offramp::ir
