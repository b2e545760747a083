#include "ir/ops/integer_product.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/views.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

Patch transpose_stored_weights(Builder& builder, const Node& node, const AxisOrder& order) {
  const Graph& graph = builder.graph();
  const auto* dequantize = graph.produced_by<Dequantize>(node.input(0));
  if (dequantize == nullptr || graph.constant(source_of(graph, node.input(0))) == nullptr) {
    return std::nullopt;
  }
  ValueIds inputs = graph.producing_node(node.input(0)).inputs;
  Dequantize moved = *dequantize;
  moved.axis = builder.rank(inputs[1]) == 0 ? 0 : inverse(order)[moved.axis];
  for (ValueId& input : inputs) {
    if (input != ValueId::None && builder.rank(input) > 1) {
      input = builder.transpose(input, order);
    }
  }
  return ValueIds{builder.add(moved, inputs)};
}

/// The scale of the data, with one element, and the constant one of the weights.
std::optional<Operands> split_scale(Builder& builder, ValueId scale) {
  const Graph& graph = builder.graph();
  if (graph.constant(scale) != nullptr) {
    return Operands{builder.scalar(1, DType::Float32), scale};
  }
  if (const auto factors = match_binary(graph, scale, BinaryKind::Mul)) {
    for (const Operands order : {*factors, factors->swapped()}) {
      if (product(builder.shape(order.left)) == 1 && graph.constant(order.right) != nullptr) {
        return order;
      }
    }
  }
  return std::nullopt;
}

/// Whether `factor` broadcasts to `result`, and varies along no axis but `axis`.
bool is_per_channel(const Dims& factor, const Dims& result, int axis) {
  const std::int64_t own_axis = axis - (std::ssize(result) - std::ssize(factor));
  return product(factor) == 1 ||
         (own_axis >= 0 && factor[own_axis] == result[axis] && product(factor) == result[axis]);
}

Patch raise_scaled_sums(Builder& builder, ValueId real_sums, ValueId scale) {
  const Graph& graph = builder.graph();
  const auto* op = graph.produced_by<Cast>(real_sums) == nullptr
                       ? nullptr
                       : graph.produced_by<IntegerProduct>(source_of(graph, real_sums));
  if (op == nullptr || builder.rank(scale) > builder.rank(real_sums)) {
    return std::nullopt;
  }
  const std::optional<Operands> scales = split_scale(builder, scale);
  const Dims& shape = builder.shape(real_sums);
  const int axis = op->conv ? 1 : builder.rank(real_sums) - 1;
  if (!scales || !is_per_channel(builder.shape(scales->right), shape, axis)) {
    return std::nullopt;
  }
  const Node& sums = graph.producing_node(source_of(graph, real_sums));
  if (graph.constant(sums.input(1)) == nullptr || (!op->conv && builder.rank(sums.input(1)) > 2)) {
    return std::nullopt;
  }
  const auto per_channel = [&](ValueId parameter) {
    return parameter == ValueId::None
               ? parameter
               : builder.broadcast(builder.reshape(parameter, {product(builder.shape(parameter))}),
                                   {shape[axis]});
  };
  const ValueId data =
      builder.add(Dequantize{DType::Float32},
                  {sums.input(0), builder.reshape(scales->left, {}), sums.input(2)});
  const ValueId weights =
      builder.add(Dequantize{DType::Float32, op->output_axis()},
                  {sums.input(1), per_channel(scales->right), per_channel(sums.input(3))});
  return ValueIds{builder.add(op->plain(), {data, weights})};
}

}  // namespace

Patch simplify_quantization(Builder& builder, const Node& node) {
  if (const auto* transpose = node.op.as<Transpose>()) {
    return transpose_stored_weights(builder, node, transpose->order);
  }
  const auto* binary = node.op.as<Binary>();
  if (binary == nullptr || binary->kind != BinaryKind::Mul ||
      builder.dtype(node.output()) != DType::Float32) {
    return std::nullopt;
  }
  Patch patch = raise_scaled_sums(builder, node.input(0), node.input(1));
  return patch ? patch : raise_scaled_sums(builder, node.input(1), node.input(0));
}

}  // namespace offramp::passes
