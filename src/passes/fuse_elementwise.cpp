#include "passes/fuse_elementwise.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/elementwise.hpp"
#include "ir/rewrite.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

// These bound a kernel's registers and arguments, and keep fusing a long chain linear.
constexpr std::size_t max_steps = 48;
constexpr std::size_t max_inputs = 8;

std::optional<ScalarExpr> formula_of(const Graph& graph, const Node& node) {
  std::vector<DType> dtypes;
  for (const ValueId input : node.inputs) {
    if (input == ValueId::None) {
      return std::nullopt;
    }
    dtypes.push_back(graph.type(input).dtype);
  }
  return scalar_expr_of(node.op, dtypes);
}

/// Writes the formula of one node, with those of chosen producers in place of their results.
class Composer {
 public:
  Composer(const Graph& graph, const Node& root, ValueId merged) : graph_(&graph), merged_(merged) {
    const ScalarExpr::Ref result = splice(root);
    if (result != expr_.result()) {
      expr_.cast(result, graph.type(root.output()).dtype);
    }
  }

  const ValueIds& inputs() const { return inputs_; }
  const ScalarExpr& expr() const { return expr_; }

 private:
  ScalarExpr::Ref splice(const Node& node) {
    const auto arguments = transformed<std::vector<ScalarExpr::Ref>>(
        node.inputs, [&](const ValueId input) { return argument(node, input); });
    return expr_.splice(*formula_of(*graph_, node), arguments);
  }

  ScalarExpr::Ref argument(const Node& reader, ValueId value) {
    if (value == merged_) {
      if (!merged_result_) {
        merged_result_ = splice(graph_->producing_node(value));
      }
      return *merged_result_;
    }
    const DType dtype = graph_->type(value).dtype;
    if (const std::optional<double> number = literal(reader, value)) {
      return expr_.constant(*number, dtype);
    }
    if (!contains(inputs_, value)) {
      inputs_.push_back(value);
    }
    const auto position = std::ranges::find(inputs_, value) - inputs_.begin();
    return expr_.input(static_cast<int>(position), dtype);
  }

  /// The value of a constant that a double holds exactly and that the result's rank does not need.
  std::optional<double> literal(const Node& reader, ValueId value) const {
    constexpr double exact_integers = 0x1p53;
    const std::optional<double> number = scalar_constant(*graph_, value);
    const auto keeps_rank = [&](ValueId other) {
      return !scalar_constant(*graph_, other) &&
             graph_->type(other).rank() >= graph_->type(value).rank();
    };
    if (!number || std::isnan(*number) ||
        (is_integer(graph_->type(value).dtype) && std::abs(*number) >= exact_integers) ||
        std::ranges::none_of(reader.inputs, keeps_rank)) {
      return std::nullopt;
    }
    return number;
  }

  const Graph* graph_;
  ValueId merged_;
  std::optional<ScalarExpr::Ref> merged_result_;
  ScalarExpr expr_;
  ValueIds inputs_;
};

Patch to_formula(Builder& builder, const Node& node) {
  if (node.op.is<Elementwise>() || !formula_of(builder.graph(), node)) {
    return std::nullopt;
  }
  const Composer composer(builder.graph(), node, ValueId::None);
  return ValueIds{builder.add(Elementwise{composer.expr()}, composer.inputs())};
}

Patch absorb_producer(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  if (!node.op.is<Elementwise>()) {
    return std::nullopt;
  }
  const NodeId self = graph.producer(node.output());
  for (const ValueId input : node.inputs) {
    const std::vector<NodeId>& readers = graph.uses(input);
    if (graph.produced_by<Elementwise>(input) == nullptr || graph.is_output(input) ||
        std::ranges::any_of(readers, [&](NodeId id) { return id != self; }) ||
        builder.shape(input) != builder.shape(node.output())) {
      continue;
    }
    const Composer composer(graph, node, input);
    if (composer.expr().steps().size() <= max_steps && composer.inputs().size() <= max_inputs) {
      return ValueIds{builder.add(Elementwise{composer.expr()}, composer.inputs())};
    }
  }
  return std::nullopt;
}

}  // namespace

void fuse_elementwise(Graph& graph) {
  rewrite_graph(graph, to_formula);
  rewrite_graph(graph, absorb_producer);
}

}  // namespace offramp::passes
