// The chip's arithmetic reads and writes denormals as zero. Mostly that moves a result by less than
// 1e-37, but a logarithm or a division makes anything of it. So such an op is declined unless its
// operand cannot be denormal, and so are the ops that lead to it.

#include "backends/timvx/special_values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/activation.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/resize.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/whole_graph/checks.hpp"

namespace offramp::timvx {
namespace {

using ir::BinaryKind;
using ir::UnaryKind;
using ir::ValueId;

/// A sum with a term of at least this size is zero or normal, and no denormal term changes it.
constexpr double least_offset = 0x1p-100;
/// How many values are followed from a node, which keeps placement linear.
constexpr std::size_t horizon = 32;

template <class Test>
bool is_constant_of(const ir::Graph& graph, ValueId value, Test test) {
  const Tensor* constant = graph.constant(value);
  return constant != nullptr && std::ranges::all_of(to_doubles(*constant), test);
}

template <class Test>
bool has_constant_of(const ir::Graph& graph, const ir::Node& node, Test test) {
  return std::ranges::any_of(node.inputs,
                             [&](ValueId input) { return is_constant_of(graph, input, test); });
}

bool is_offset(double value) {
  return std::abs(value) >= least_offset;
}

/// Whether a denormal operand is as good as zero to the node, and its result is never one.
bool absorbs_denormals(const ir::Graph& graph, const ir::Node& node) {
  if (const auto* binary = node.op.as<ir::Binary>()) {
    switch (binary->kind) {
      case BinaryKind::Add:
      case BinaryKind::Sub: return has_constant_of(graph, node, is_offset);
      case BinaryKind::Max:
        return has_constant_of(graph, node, [](double floor) { return floor >= least_offset; });
      default: return false;
    }
  }
  const auto* clip = node.op.as<ir::Activation>();
  return node.op.is<ir::Quantize>() || node.op.is<ir::Dequantize>() ||
         (clip != nullptr && clip->kind == ir::ActivationKind::Clip && clip->alpha >= least_offset);
}

bool may_be_denormal(const ir::Graph& graph, ValueId value) {
  while (graph.producer(value) != ir::NodeId::None &&
         graph.producing_node(value).op.traits().is_view) {
    value = graph.producing_node(value).input(0);
  }
  if (graph.producer(value) == ir::NodeId::None) {
    return !is_constant_of(graph, value, [](double number) {
      return number == 0 || std::abs(number) >= std::numeric_limits<float>::min();
    });
  }
  const ir::Node& node = graph.producing_node(value);
  const auto* unary = node.op.as<ir::Unary>();
  return !absorbs_denormals(graph, node) && (unary == nullptr || unary->kind != UnaryKind::Sqrt);
}

/// Whether the node may give quite another result for a denormal `operand` than for zero.
bool magnifies(const ir::Graph& graph, const ir::Node& node, ValueId operand) {
  if (const auto* unary = node.op.as<ir::Unary>()) {
    using enum UnaryKind;
    return contains(std::array{Sign, Floor, Ceil, Sqrt, Reciprocal, Log}, unary->kind);
  }
  if (const auto* binary = node.op.as<ir::Binary>()) {
    switch (binary->kind) {
      case BinaryKind::Div: return operand == node.input(1);
      case BinaryKind::Pow:
        return !is_constant_of(graph, node.input(1), [](double power) { return power >= 1; });
      case BinaryKind::Equal:
      case BinaryKind::Less:
      case BinaryKind::LessEqual: return !has_constant_of(graph, node, is_offset);
      default: return false;
    }
  }
  const auto* cast = node.op.as<ir::Cast>();
  return cast != nullptr && cast->to == DType::Bool;
}

/// Products end the search, since they flush denormals on the CPU too.
bool leads_to_magnifier(const ir::Graph& graph, ValueId start) {
  ir::ValueIds reached = {start};
  for (std::size_t i = 0; i < std::min(reached.size(), horizon); ++i) {
    const ValueId value = reached[i];
    for (const ir::NodeId id : graph.uses(value)) {
      const ir::Node& reader = graph.node(id);
      if (magnifies(graph, reader, value)) {
        return true;
      }
      if (reached.size() < horizon && !reader.op.traits().multiplies_matrices &&
          !absorbs_denormals(graph, reader) && !contains(reached, reader.output())) {
        reached.push_back(reader.output());
      }
    }
  }
  return false;
}

}  // namespace

void check_special_values(const ir::Graph& graph, const ir::Node& node) {
  using whole_graph::require;
  if (!is_float(graph.type(node.output()).dtype) || node.op.traits().multiplies_matrices ||
      absorbs_denormals(graph, node)) {
    return;
  }
  for (const ValueId input : node.inputs) {
    require(
        input == ValueId::None || !magnifies(graph, node, input) || !may_be_denormal(graph, input),
        "it reads a denormal as zero, which would change this op's result");
  }
  require(!may_be_denormal(graph, node.output()) || !leads_to_magnifier(graph, node.output()),
          "it writes a denormal as zero, which would change a later op's result");
  const auto* resize = node.op.as<ir::Resize>();
  require(resize == nullptr || resize->mode == ir::ResizeMode::Nearest ||
              graph.produced_by<ir::Dequantize>(node.input(0)) != nullptr,
          "it interpolates an infinity to NaN, so it takes only quantised images");
}

}  // namespace offramp::timvx
