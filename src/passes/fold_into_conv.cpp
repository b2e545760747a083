#include <algorithm>
#include <cmath>

#include "ir/ops/conv.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/quantize.hpp"
#include "passes/match.hpp"
#include "passes/quantized/group.hpp"
#include "passes/rewrites.hpp"
#include "tensor/convert.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// Kernels skip a convolution's own padding, where zeros times an infinite weight would give NaN.
bool has_finite_weights(const Graph& graph, const Node& conv) {
  const Tensor* weights = graph.constant(conv.input(1));
  return weights == nullptr
             ? graph.produced_by<Dequantize>(conv.input(1)) != nullptr
             : std::ranges::all_of(to_doubles(*weights), [](double x) { return std::isfinite(x); });
}

Patch absorb_padding(Builder& builder, const Node& node, Conv conv) {
  const Graph& graph = builder.graph();
  // Integers may be padded with their zero point before they are dequantised.
  const std::optional<QuantizedValue> bytes = match_dequantize(graph, node.input(0));
  const std::optional<Encoding> encoding = encoding_of(graph, bytes);
  const ValueId padded = encoding ? bytes->stored : node.input(0);
  const auto* pad = graph.produced_by<Pad>(padded);
  if (pad == nullptr || pad->mode != PadMode::Constant) {
    return std::nullopt;
  }
  const ValueId fill = source_of(graph, padded, 1);
  if ((fill == ValueId::None ? 0 : scalar_constant(graph, fill)) !=
          (encoding ? encoding->zero_point : 0) ||
      pad->before[0] + pad->before[1] + pad->after[0] + pad->after[1] != 0 ||
      !has_finite_weights(graph, node)) {
    return std::nullopt;
  }
  for (int axis = 0; axis < conv.window.rank(); ++axis) {
    conv.window.pads_before[axis] = conv.window.pads_before[axis] + pad->before[axis + 2];
    conv.window.pads_after[axis] = conv.window.pads_after[axis] + pad->after[axis + 2];
  }
  ValueIds inputs = node.inputs;
  inputs[0] = source_of(graph, padded);
  if (encoding) {
    inputs[0] =
        builder.add(Dequantize{DType::Float32}, {inputs[0], bytes->scale, bytes->zero_point});
  }
  return ValueIds{builder.add(std::move(conv), std::move(inputs))};
}

/// A depthwise convolution of one tap is how some converters write a batch norm. As a product and a
/// sum it can join the op before it.
Patch spell_out_single_tap(Builder& builder, const Node& node, const Conv& conv) {
  const Dims& shape = builder.shape(node.output());
  const Window& window = conv.window;
  const Shape ones(window.rank(), 1);
  const Dims none(window.rank(), 0);
  if (window.kernel != ones || window.strides != ones || window.pads_before != none ||
      window.pads_after != none || conv.groups == 1 || shape[1] != conv.groups ||
      builder.shape(node.input(0))[1] != conv.groups ||
      builder.dtype(node.output()) != DType::Float32 ||
      builder.graph().constant(node.input(1)) == nullptr) {
    return std::nullopt;
  }
  Dims along_channels(shape.size(), 1);
  along_channels[1] = conv.groups;
  const auto apply = [&](BinaryKind kind, ValueId x, ValueId term) {
    return term == ValueId::None ? x
                                 : builder.binary(kind, x, builder.reshape(term, along_channels));
  };
  return ValueIds{
      apply(BinaryKind::Add, apply(BinaryKind::Mul, node.input(0), node.input(1)), node.input(2))};
}

/// Whether a term could overflow the weights, or is a floor that a convolution would flush to zero.
bool is_extreme(const Tensor& term) {
  constexpr double largest = 0x1p40;
  const std::vector<double> values = to_doubles(term);
  const bool is_floor =
      values.size() == 1 && std::fpclassify(static_cast<float>(values[0])) == FP_SUBNORMAL;
  return is_floor || !std::ranges::all_of(values, [](double x) { return std::abs(x) <= largest; });
}

/// Whether `value` is an ordinary constant that varies along the channel axis of `result` at most.
bool is_per_channel(const Graph& graph, ValueId value, const Type& result) {
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr || constant->rank() > result.rank()) {
    return false;
  }
  const int channel_axis = constant->rank() - result.rank() + 1;
  if (constant->size() != 1 && (channel_axis < 0 || result.shape[1] != constant->size() ||
                                constant->shape()[channel_axis] != constant->size())) {
    return false;
  }
  return !is_extreme(*constant);
}

/// The convolution's new weights and bias are left as nodes, for constant folding to compute.
ValueId absorb_term(Builder& builder, const Node& conv, BinaryKind kind, ValueId term) {
  const Dim channels = builder.shape(conv.output())[1];
  const ValueId vector =
      builder.broadcast(builder.reshape(term, {product(builder.shape(term))}), {channels});
  ValueIds inputs = {conv.input(0), conv.input(1), conv.input(2)};
  if (inputs[2] == ValueId::None) {
    inputs[2] = builder.constant(Tensor(builder.dtype(term), {channels.value()}));
  }
  inputs[2] = builder.binary(kind, inputs[2], vector);
  if (kind == BinaryKind::Mul) {
    Dims column(builder.rank(inputs[1]), 1);
    column[conv.op.is<Conv>() ? 0 : 1] = channels;
    inputs[1] = builder.binary(kind, inputs[1], builder.reshape(vector, std::move(column)));
  }
  return builder.add(conv.op, std::move(inputs));
}

bool can_absorb(const Graph& graph, ValueId value) {
  const auto* transposed = graph.produced_by<ConvTranspose>(value);
  if (graph.produced_by<Conv>(value) == nullptr &&
      (transposed == nullptr || transposed->groups != 1)) {
    return false;
  }
  // Scaled weights could overflow or lose their digits in a narrower type.
  const ValueId bias = source_of(graph, value, 2);
  return graph.has_single_use(value) && graph.type(value).dtype == DType::Float32 &&
         graph.constant(source_of(graph, value, 1)) != nullptr &&
         (bias == ValueId::None || graph.constant(bias) != nullptr);
}

}  // namespace

Patch fold_into_conv(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  if (const auto* conv = node.op.as<Conv>()) {
    Patch padded = absorb_padding(builder, node, *conv);
    return padded ? padded : spell_out_single_tap(builder, node, *conv);
  }
  const auto* binary = node.op.as<Binary>();
  if (binary == nullptr || (binary->kind != BinaryKind::Add && binary->kind != BinaryKind::Mul)) {
    return std::nullopt;
  }
  const Operands operands{node.input(0), node.input(1)};
  for (const auto [result, term] : {operands, operands.swapped()}) {
    if (can_absorb(graph, result) && is_per_channel(graph, term, graph.type(result))) {
      return ValueIds{absorb_term(builder, graph.producing_node(result), binary->kind, term)};
    }
  }
  return std::nullopt;
}

}  // namespace offramp::passes
