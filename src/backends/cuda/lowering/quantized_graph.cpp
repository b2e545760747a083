#include "backends/cuda/lowering/quantized_graph.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/conv.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/views.hpp"
#include "ir/rewrite.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/passes/block_matmul.hpp"
#include "toolkits/gpu/passes/fuse.hpp"

namespace offramp::cuda {
namespace {

using ir::BinaryKind;
using ir::ValueId;

/// The kernel reads this many bytes of a row at once.
constexpr std::int64_t depth_multiple = 16;
/// No sum of this many products of bytes overflows 32 bits.
constexpr std::int64_t most_depth = 1 << 16;

/// The axis of the weights that counts the outputs, if the kernel takes a layer of this shape.
std::optional<int> output_axis(const ir::Graph& graph, const ir::Node& node) {
  const auto* conv = node.op.as<ir::Conv>();
  if (!node.op.is<ir::MatMul>() && (conv == nullptr || conv->groups != 1)) {
    return std::nullopt;
  }
  const int axis = conv != nullptr ? 0 : 1;
  const std::optional<Shape> shape = constants_of(graph.type(node.inputs[1]).shape);
  const bool suits = shape && shape->size() == (conv != nullptr ? 4 : 2) &&
                     element_count(*shape) > 0 && (*shape)[1 - axis] % depth_multiple == 0 &&
                     element_count(*shape) / (*shape)[axis] <= most_depth;
  return suits ? std::optional(axis) : std::nullopt;
}

/// With their zero points taken off; none if one is then further from zero than Int8 reaches.
std::optional<Tensor> centred(const passes::QuantizedWeights& weights, int axis) {
  const Shape& shape = weights.values.shape();
  const std::int64_t run = element_count(std::span(shape).subspan(axis + 1));
  const Tensor wide = cast(weights.values, DType::Int16);
  Tensor narrow = uninitialized(DType::Int8, shape);
  const std::span<const std::int16_t> from = wide.data<std::int16_t>();
  const std::span<std::int8_t> to = narrow.data<std::int8_t>();
  for (std::int64_t i = 0; i < std::ssize(from); ++i) {
    const int value = from[i] - weights.zero_points[i / run % shape[axis]];
    if (value < INT8_MIN || value > INT8_MAX) {
      return std::nullopt;
    }
    to[i] = static_cast<std::int8_t>(value);
  }
  return narrow;
}

ir::ScalarExpr dequantizing_formula(passes::Encoding encoding, DType stored) {
  constexpr DType real = DType::Float32;
  ir::ScalarExpr expr;
  const ir::ScalarExpr::Ref level = expr.cast(expr.input(0, stored), real);
  const ir::ScalarExpr::Ref centred =
      expr.binary(BinaryKind::Sub, level, expr.constant(encoding.zero_point, real));
  expr.binary(BinaryKind::Mul, centred, expr.constant(encoding.scale, real));
  return expr;
}

ir::Patch raise_layer(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const std::optional<int> axis = output_axis(graph, node);
  auto layer = axis ? passes::match_layer(graph, node, node.op) : std::nullopt;
  const auto input = layer && graph.constant(layer->input.stored) == nullptr
                         ? encoding_of(graph, layer->input)
                         : std::nullopt;
  const std::optional<Tensor> weights = input ? centred(layer->weights, *axis) : std::nullopt;
  if (!weights) {
    return std::nullopt;
  }
  layer->weights.values = *weights;
  ir::ValueIds inputs = node.inputs;
  inputs[0] = layer->input.stored;
  inputs[1] = builder.constant(passes::real_weights(graph, inputs[1]));
  gpu::Fused fused = gpu::as_fused(graph, node);
  fused.prologue = dequantizing_formula(*input, builder.dtype(inputs[0]));
  fused.bytes =
      std::make_shared<gpu::ByteFactors>(gpu::ByteFactors{*input, std::move(layer->weights)});
  return ir::ValueIds{builder.add(std::move(fused), inputs)};
}

/// An output of a partition must come from a node, and so stays.
ir::Patch fold_weights(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  if (graph.is_output(node.output())) {
    return std::nullopt;
  }
  if ((node.op.is<ir::Transpose>() || node.op.is<ir::Reshape>()) &&
      graph.constant(node.inputs[0]) != nullptr) {
    const ValueId viewed = builder.add(node.op, node.inputs);
    return graph.constant(viewed) != nullptr ? ir::Patch({viewed}) : std::nullopt;
  }
  return passes::fold_dequantize(builder, node);
}

/// Spells Quantize and Dequantize out in plain float arithmetic. Rounding and conversion
/// instructions run at an eighth of its rate, and held up the epilogues of ResNet-50 on an H100.
class QuantizeExpander {
 public:
  /// Between layers, whose sums differ in the last place anyway, a reciprocal may stand in for a
  /// division.
  QuantizeExpander(ir::Builder& builder, bool is_between_layers)
      : builder_(&builder), graph_(&builder.graph()), is_between_layers_(is_between_layers) {}

  ir::Patch quantize(const ir::Node& node) const {
    const std::optional<ValueId> level = level_of(node.output());
    return level ? ir::Patch({builder_->cast(*level, builder_->dtype(node.output()))})
                 : std::nullopt;
  }

  ir::Patch dequantize(const ir::Node& node) const {
    const auto encoding = encoding_of(*graph_, passes::match_dequantize(*graph_, node.output()));
    if (!encoding || graph_->constant(node.inputs[0]) != nullptr) {
      return std::nullopt;
    }
    const ValueId stored = node.inputs[0];
    const std::optional<ValueId> unstored =
        graph_->has_single_use(stored) ? level_of(stored) : std::nullopt;
    const ValueId level = unstored ? *unstored : builder_->cast(stored, DType::Float32);
    const ValueId centred = builder_->binary(BinaryKind::Sub, level, encoding->zero_point);
    return ir::ValueIds{builder_->binary(BinaryKind::Mul, centred, encoding->scale)};
  }

 private:
  /// The result of a Quantize as a float; none for any other value.
  std::optional<ValueId> level_of(ValueId stored) const {
    // Adding this leaves no bits for a fraction, so it rounds to even.
    constexpr double shift = 0x1.8p23;
    const auto encoding = encoding_of(*graph_, passes::match_quantize(*graph_, stored));
    if (!encoding) {
      return std::nullopt;
    }
    const auto [scale, zero_point] = *encoding;
    const double lowest = (builder_->dtype(stored) == DType::Int8 ? INT8_MIN : 0) - zero_point;
    ValueId x = graph_->producing_node(stored).inputs[0];
    x = is_between_layers_ && std::isnormal(static_cast<float>(scale))
            ? builder_->binary(BinaryKind::Mul, x, 1 / scale)
            : builder_->binary(BinaryKind::Div, x, scale);
    x = builder_->binary(BinaryKind::Max, x, lowest);
    x = builder_->binary(BinaryKind::Min, x, lowest + UINT8_MAX);
    return builder_->binary(BinaryKind::Sub, builder_->binary(BinaryKind::Add, x, shift),
                            shift - zero_point);
  }

  ir::Builder* builder_;
  const ir::Graph* graph_;
  bool is_between_layers_;
};

}  // namespace

void lower_quantization(ir::Graph& graph, bool has_integer_kernels) {
  if (!passes::has_quantization(graph)) {
    return;
  }
  gpu::raise_block_matmuls(graph, true);
  const bool has_layers = has_integer_kernels && ir::rewrite_graph(graph, raise_layer);
  ir::rewrite_graph(graph, fold_weights);
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return QuantizeExpander(builder, has_layers).dequantize(node);
  });
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return QuantizeExpander(builder, has_layers).quantize(node);
  });
}

}  // namespace offramp::cuda
