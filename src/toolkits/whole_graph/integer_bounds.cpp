#include "toolkits/whole_graph/integer_bounds.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/arithmetic.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/sizes.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::whole_graph {
namespace {

using ir::BinaryKind;
using ir::ValueId;
using Bound = std::optional<double>;

bool is_wide_integer(const ir::Type& type) {
  return type.dtype == DType::Int32 || type.dtype == DType::Int64;
}

/// A model in the vendor's own format means whatever the vendor computes.
bool is_vendors_own(const ir::Op& op) {
  return !op.can_evaluate() && !op.can_expand();
}

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (const double value : to_doubles(tensor)) {
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

Bound binary_bound(BinaryKind kind, double a, double b) {
  using enum BinaryKind;
  switch (kind) {
    case Add:
    case Sub: return a + b;
    case Mul: return a * b;
    case And:
    case Or:
    case Xor: return 2 * std::max(a, b);
    case Div:
    case Mod:
    case Fmod:
    case Min:
    case Max: return std::max(a, b);
    default: return std::nullopt;
  }
}

Bound reduced_bound(ir::ReduceKind kind, double bound, double count) {
  if (kind == ir::ReduceKind::Max || kind == ir::ReduceKind::Min) {
    return bound;
  }
  return kind == ir::ReduceKind::Sum ? Bound(bound * count) : std::nullopt;
}

Bound cast_bound(const ir::Type& from, double bound) {
  if (is_wide_integer(from)) {
    return bound;
  }
  if (from.dtype == DType::Bool) {
    return 1;
  }
  return is_float(from.dtype) ? std::nullopt : Bound(std::ldexp(1, bit_width(from.dtype)));
}

/// How large the integers that a node makes can be, given that of each input. None if unknown.
Bound bound_of_result(const ir::Graph& graph, const ir::Node& node,
                      std::span<const double> inputs) {
  const ir::Op& op = node.op;
  const double largest = inputs.empty() ? 0 : *std::ranges::max_element(inputs);
  const auto length = [&](int axis) {
    return static_cast<double>(graph.type(node.input(0)).shape[axis].constant().value_or(1));
  };
  if (const auto* binary = op.as<ir::Binary>()) {
    return binary_bound(binary->kind, inputs[0], inputs[1]);
  }
  if (const auto* unary = op.as<ir::Unary>()) {
    return is_exact_on_integers(unary->kind) ? Bound(largest + 1) : std::nullopt;
  }
  if (const auto* reduce = op.as<ir::Reduce>()) {
    double count = 1;
    for (const int axis : reduce->axes) {
      count *= length(axis);
    }
    return reduced_bound(reduce->kind, largest, count);
  }
  if (const auto* running = op.as<ir::Cumulative>()) {
    return reduced_bound(running->kind, largest, length(running->axis));
  }
  if (const auto* best = op.as<ir::ArgReduce>()) {
    return length(best->axis);
  }
  if (op.is<ir::Cast>()) {
    return cast_bound(graph.type(node.input(0)), largest);
  }
  if (const auto* iota = op.as<ir::Iota>()) {
    return static_cast<double>(iota->count.constant().value_or(1));
  }
  if (op.traits().picks_elements) {
    return inputs[0];
  }
  const bool moves = (op.traits().only_moves_data && !inputs.empty()) || op.is<ir::Select>();
  return moves ? Bound(largest) : std::nullopt;
}

}  // namespace

std::optional<std::string> integer_refusal(const ir::Graph& graph, const ir::Node& node,
                                           double limit) {
  if (is_vendors_own(node.op)) {
    return std::nullopt;
  }
  for (const ValueId input : node.inputs) {
    const Tensor* constant = input == ValueId::None ? nullptr : graph.constant(input);
    if (constant != nullptr && is_wide_integer(graph.type(input)) &&
        !node.op.is<ir::Dequantize>() && largest_magnitude(*constant) > limit) {
      return fmt::format("it has an integer beyond {}, which would not stay exact", limit);
    }
  }
  if (is_wide_integer(graph.type(node.output())) &&
      !bound_of_result(graph, node, std::vector<double>(node.inputs.size(), 1))) {
    return fmt::format("its integers may grow beyond {}, and would not stay exact", limit);
  }
  return std::nullopt;
}

IntegerBounds::IntegerBounds(const ir::Graph& graph)
    : graph_(&graph), constant_bounds_(graph.value_count(), 0) {
  for (std::size_t i = 0; i < graph.value_count(); ++i) {
    const auto value = static_cast<ValueId>(i);
    if (!is_wide_integer(graph.type(value))) {
      continue;
    }
    const Tensor* constant = graph.constant(value);
    constant_bounds_[i] = constant == nullptr ? 0 : largest_magnitude(*constant);
    has_any_ = has_any_ || constant == nullptr;
  }
  for (const ir::NodeId id : graph.nodes()) {
    has_any_ = has_any_ && !is_vendors_own(graph.node(id).op);
    if (is_wide_integer(graph.type(graph.node(id).output()))) {
      nodes_.push_back(id);
    }
  }
}

std::vector<ir::NodeId> IntegerBounds::exceeding(double limit,
                                                 std::span<const std::byte* const> inputs) const {
  if (!has_any_) {
    return {};
  }
  std::vector<double> bounds = constant_bounds_;
  double largest = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ValueId value = graph_->inputs()[i].value;
    if (const ir::Type& type = graph_->type(value); is_wide_integer(type)) {
      bounds[index(value)] =
          largest_magnitude(Tensor::borrow(type.dtype, *constants_of(type.shape), inputs[i]));
      largest = std::max(largest, bounds[index(value)]);
    }
  }
  for (const ir::NodeId id : nodes_) {
    const ir::Node& node = graph_->node(id);
    const auto operands = transformed<std::vector<double>>(node.inputs, [&](const ValueId input) {
      return input == ValueId::None ? 0 : bounds[index(input)];
    });
    bounds[index(node.output())] = bound_of_result(*graph_, node, operands).value_or(HUGE_VAL);
    largest = std::max(largest, bounds[index(node.output())]);
  }
  if (largest <= limit) {
    return {};
  }
  const auto is_exact = [&](ValueId value) {
    return value == ValueId::None || bounds[index(value)] <= limit ||
           graph_->constant(value) != nullptr;
  };
  std::vector<ir::NodeId> found = graph_->nodes();
  std::erase_if(found, [&](ir::NodeId id) {
    const ir::Node& node = graph_->node(id);
    return std::ranges::all_of(node.inputs, is_exact) && is_exact(node.output());
  });
  return found;
}

}  // namespace offramp::whole_graph
