#include "passes/take_branch.hpp"

#include <algorithm>

#include "ir/graph_copy.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/elementwise.hpp"
#include "passes/match.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

ValueIds add_inline(Graph& outer, const Graph& branch, std::span<const ValueId> arguments) {
  GraphCopier copier(branch, outer);
  copier.set(values_of(branch.inputs()), arguments);
  for (const NodeId id : branch.nodes()) {
    copier.copy_node(id);
  }
  for (const Guard& guard : branch.guards()) {
    outer.add_guard(guard);
  }
  return copier.copies_of(values_of(branch.outputs()));
}

}  // namespace

std::optional<Graph> take_branch(const Graph& graph, ValueId condition, bool value) {
  if (!graph.has_single_use(condition)) {
    return std::nullopt;
  }
  const Node& choice = graph.node(graph.uses(condition).front());
  const auto* op = choice.op.as<If>();
  const auto is_known = [&](NodeId id) {
    return &graph.node(id) == &choice || graph.node(id).op.is<Cast>();
  };
  if (op == nullptr || choice.inputs.front() != condition ||
      !std::ranges::all_of(graph.nodes(), is_known)) {
    return std::nullopt;
  }
  const Graph& branch = value ? *op->then_branch : *op->else_branch;
  for (std::size_t i = 1; i < choice.inputs.size(); ++i) {
    if (branch.type(branch.inputs()[i - 1].value) != graph.type(choice.inputs[i])) {
      return std::nullopt;
    }
  }

  Graph taken;
  GraphCopier copier(graph, taken);
  for (const auto& [name, input] : graph.inputs()) {
    copier.set(input, taken.add_input(name, graph.type(input)));
  }
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    const ValueIds inputs = copier.copies_of(node.inputs);
    copier.set(node.outputs,
               &node == &choice
                   ? add_inline(taken, branch, std::span(inputs).subspan(1))
                   : taken.node(taken.add_node(node.op, inputs, node.sources)).outputs);
  }
  for (const Guard& guard : graph.guards()) {
    taken.add_guard(guard);
  }
  for (const auto& [name, output] : graph.outputs()) {
    taken.add_output(name, copier.copy_of(output));
  }
  taken.compact();
  return taken.captured_symbols().empty() ? std::optional(std::move(taken)) : std::nullopt;
}

}  // namespace offramp::passes
