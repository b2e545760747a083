#include "passes/quantized/placed_groups.hpp"

#include <algorithm>

#include "ir/ops/activation.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/quantize.hpp"
#include "passes/quantized/group.hpp"

namespace offramp::passes {
namespace {

using ir::NodeId;
using ir::ValueId;

bool is_dequantized(const ir::Graph& graph, ValueId value) {
  return value != ValueId::None && graph.produced_by<ir::Dequantize>(value) != nullptr;
}

bool is_epilogue(const ir::Graph& graph, const ir::Node& node) {
  const auto* binary = node.op.as<ir::Binary>();
  return node.op.is<ir::Activation>() ||
         (binary != nullptr && binary->kind == ir::BinaryKind::Add &&
          (is_weight(graph, node.input(0)) || is_weight(graph, node.input(1))));
}

/// The nodes from `id` to its Quantize. Empty unless it is the op of a group.
std::vector<NodeId> chain_from(const ir::Graph& graph, NodeId id) {
  const ir::Node& node = graph.node(id);
  const auto is_quantized_data = [&](ValueId input) {
    return is_dequantized(graph, input) && !is_weight(graph, input);
  };
  if (node.outputs.size() != 1 || !node.defines.empty() || node.op.traits().is_control_flow ||
      std::ranges::none_of(node.inputs, is_quantized_data)) {
    return {};
  }
  std::vector<NodeId> chain = {id};
  for (ValueId value = node.output(); graph.has_single_use(value);) {
    const ir::Node& next = graph.node(chain.emplace_back(graph.uses(value).front()));
    if (next.op.is<ir::Quantize>() && next.input(0) == value) {
      return chain;
    }
    if (!is_epilogue(graph, next)) {
      break;
    }
    value = next.output();
  }
  return {};
}

/// Returns whether it changed anything.
bool unshare_inputs(ir::Graph& graph, NodeId id) {
  ir::Node node = graph.node(id);
  for (ValueId& input : node.inputs) {
    if (is_dequantized(graph, input) && !graph.has_single_use(input)) {
      const ir::Node& shared = graph.producing_node(input);
      input = graph
                  .node(graph.add_inferred_node({shared.op, shared.inputs, {}, shared.sources},
                                                {graph.type(input)}))
                  .output();
    }
  }
  if (node.inputs == graph.node(id).inputs) {
    return false;
  }
  const ValueId before = node.output();
  node.outputs.clear();
  const NodeId copy = graph.add_inferred_node(std::move(node), {graph.type(before)});
  graph.set_name(graph.node(copy).output(), graph.name(before));
  graph.replace_uses(before, graph.node(copy).output());
  graph.remove_node(id);
  return true;
}

void add_feeders(const ir::Graph& graph, NodeId id, std::vector<NodeId>& group) {
  const auto is_feeder = [&](ValueId value) {
    return graph.producer(value) != NodeId::None && graph.has_single_use(value);
  };
  for (ValueId input : graph.node(id).inputs) {
    if (input == ValueId::None || !(is_dequantized(graph, input) || is_weight(graph, input))) {
      continue;
    }
    for (; is_feeder(input); input = graph.node(group.back()).input(0)) {
      group.push_back(graph.producer(input));
      if (is_dequantized(graph, input)) {
        break;
      }
    }
  }
}

}  // namespace

QuantizedGroups::QuantizedGroups(ir::Graph& graph) {
  bool has_changed = false;
  for (const NodeId id : graph.nodes()) {
    has_changed = (!chain_from(graph, id).empty() && unshare_inputs(graph, id)) || has_changed;
  }
  if (has_changed) {
    graph.compact();
  }
  group_of_.assign(graph.node_count(), -1);
  for (const NodeId id : graph.nodes()) {
    std::vector<NodeId> group = chain_from(graph, id);
    for (std::size_t i = group.size(); i-- > 0;) {
      add_feeders(graph, group[i], group);
    }
    for (const NodeId member : group) {
      group_of_[index(member)] = static_cast<int>(groups_.size());
    }
    if (!group.empty()) {
      groups_.push_back(std::move(group));
    }
  }
}

std::span<const NodeId> QuantizedGroups::around(NodeId id) const {
  if (index(id) >= group_of_.size() || group_of_[index(id)] < 0) {
    return {};
  }
  return groups_[group_of_[index(id)]];
}

}  // namespace offramp::passes
