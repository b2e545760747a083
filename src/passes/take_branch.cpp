#include "passes/take_branch.hpp"

#include <algorithm>

#include "ir/ops/control.hpp"
#include "ir/ops/elementwise.hpp"
#include "passes/match.hpp"
#include "support/ranges.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// The values of one graph, in another.
class Copies {
 public:
  Copies(const Graph& from, Graph& to)
      : from_(&from), to_(&to), copies_(from.value_count(), ValueId::None) {}

  ValueId operator()(ValueId value) {
    if (value != ValueId::None && copies_[index(value)] == ValueId::None) {
      copies_[index(value)] = to_->add_constant(*from_->constant(value), from_->name(value));
    }
    return value == ValueId::None ? value : copies_[index(value)];
  }
  ValueIds operator()(const ValueIds& values) {
    return transformed<ValueIds>(values, [&](ValueId it) { return (*this)(it); });
  }
  void set(const ValueIds& values, std::span<const ValueId> copies) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      copies_[index(values[i])] = copies[i];
    }
  }

 private:
  const Graph* from_;
  Graph* to_;
  ValueIds copies_;
};

ValueIds add_inline(Graph& outer, const Graph& branch, std::span<const ValueId> arguments) {
  Copies copies(branch, outer);
  copies.set(values_of(branch.inputs()), arguments);
  for (const NodeId id : branch.nodes()) {
    Node node = branch.node(id);
    const ValueIds results = node.outputs;
    node.inputs = copies(node.inputs);
    const auto types = transformed<Types>(results, [&](ValueId it) { return branch.type(it); });
    copies.set(results, outer.node(outer.add_inferred_node(std::move(node), types)).outputs);
  }
  for (const Guard& guard : branch.guards()) {
    outer.add_guard(guard);
  }
  return copies(values_of(branch.outputs()));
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
  Copies copies(graph, taken);
  for (const auto& [name, input] : graph.inputs()) {
    copies.set({input}, ValueIds{taken.add_input(name, graph.type(input))});
  }
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    const ValueIds inputs = copies(node.inputs);
    copies.set(node.outputs,
               &node == &choice
                   ? add_inline(taken, branch, std::span(inputs).subspan(1))
                   : taken.node(taken.add_node(node.op, inputs, node.sources)).outputs);
  }
  for (const Guard& guard : graph.guards()) {
    taken.add_guard(guard);
  }
  for (const auto& [name, output] : graph.outputs()) {
    taken.add_output(name, copies(output));
  }
  taken.compact();
  return taken.captured_symbols().empty() ? std::optional(std::move(taken)) : std::nullopt;
}

}  // namespace offramp::passes
