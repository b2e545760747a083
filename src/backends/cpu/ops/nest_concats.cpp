#include "backends/cpu/ops/nest_concats.hpp"

#include <algorithm>

#include "ir/ops/concat.hpp"
#include "ir/rewrite.hpp"

namespace offramp::cpu {
namespace {

ir::Patch extend_concat(ir::Builder& builder, const ir::Node& node) {
  const auto* concat = node.op.as<ir::Concat>();
  if (concat == nullptr) {
    return std::nullopt;
  }
  const ir::Graph& graph = builder.graph();
  for (const ir::NodeId reader : graph.uses(node.inputs.front())) {
    const ir::Node& other = graph.node(reader);
    const auto* earlier = other.op.as<ir::Concat>();
    if (earlier != nullptr && earlier->axis == concat->axis && other.inputs.size() > 1 &&
        other.inputs.size() + 1 == node.inputs.size() &&
        std::equal(other.inputs.begin(), other.inputs.end(), node.inputs.begin())) {
      return ir::ValueIds{builder.add(*concat, {other.output(), node.inputs.back()})};
    }
  }
  return std::nullopt;
}

}  // namespace

void nest_concats(ir::Graph& graph) {
  // Longest first, while the shorter ones still list their parts.
  std::vector<ir::NodeId> nodes = graph.nodes();
  std::reverse(nodes.begin(), nodes.end());
  for (const ir::NodeId id : nodes) {
    if (!graph.is_removed(id)) {
      ir::rewrite_node(graph, id, extend_concat);
    }
  }
  graph.compact();
}

}  // namespace offramp::cpu
