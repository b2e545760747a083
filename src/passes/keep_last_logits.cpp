#include "passes/keep_last_logits.hpp"

#include <algorithm>

#include "ir/builder.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// The one input along whose positions the node works, if it treats each position alike.
ValueId positionwise_input(const Graph& graph, const Node& node) {
  if (node.op.is<MatMul>()) {
    return graph.type(node.inputs[1]).rank() == 2 ? node.inputs[0] : ValueId::None;
  }
  if (node.op.is<Binary>()) {
    const bool is_first = graph.type(node.inputs[1]).rank() <= 1;
    return is_first || graph.type(node.inputs[0]).rank() <= 1 ? node.inputs[is_first ? 0 : 1]
                                                              : ValueId::None;
  }
  const bool is_unary = node.op.is<Cast>() || node.op.is<Unary>() || node.op.is<Activation>();
  return is_unary && node.inputs.size() == 1 ? node.inputs[0] : ValueId::None;
}

}  // namespace

bool keep_last_logits(Graph& graph) {
  const auto port = std::ranges::find(graph.outputs(), logits_name, &Port::name);
  if (port == graph.outputs().end() || graph.type(port->value).rank() != 3 ||
      !graph.uses(port->value).empty() ||
      std::ranges::count(graph.outputs(), port->value, &Port::value) > 1) {
    return false;
  }
  const ValueId logits = port->value;
  std::vector<const Node*> chain;
  ValueId value = logits;
  while (chain.empty() || !chain.back()->op.is<MatMul>()) {
    if (graph.producer(value) == NodeId::None ||
        (value != logits && !graph.has_single_use(value))) {
      return false;
    }
    chain.push_back(&graph.producing_node(value));
    value = positionwise_input(graph, *chain.back());
    if (value == ValueId::None) {
      return false;
    }
  }
  const Dim most = Dim::size_symbol("logits_to_keep");
  graph.add_input("logits_to_keep", {DType::Bool, {most}});
  const Dim positions = graph.type(value).shape[1];
  const Dim kept = min(most, positions);
  ValueId shorter = Builder(graph, chain.back()->sources).narrow(value, 1, positions - kept, kept);
  std::ranges::reverse(chain);
  for (const Node* node : chain) {
    ValueIds inputs = node->inputs;
    std::ranges::replace(inputs, std::exchange(value, node->output()), shorter);
    const NodeId added = graph.add_node(node->op, std::move(inputs), node->sources);
    if (node->keep_precision) {
      graph.set_keep_precision(added);
    }
    shorter = graph.node(added).output();
  }
  graph.replace_uses(logits, shorter);
  graph.compact();
  return true;
}

}  // namespace offramp::passes
