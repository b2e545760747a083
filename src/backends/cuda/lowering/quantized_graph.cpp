#include "backends/cuda/lowering/quantized_graph.hpp"

#include <algorithm>
#include <cmath>

#include "ir/evaluation.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/views.hpp"
#include "ir/rewrite.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/passes/fuse.hpp"

namespace offramp::cuda {
namespace {

using ir::BinaryKind;
using ir::ValueId;

/// The kernel reads this many bytes of a row at once.
constexpr std::int64_t depth_multiple = 16;
/// No sum of this many products of bytes overflows 32 bits.
constexpr std::int64_t most_depth = 1 << 16;

struct Encoding {
  double scale;
  int zero_point;
};

std::optional<Encoding> encoding_of(const ir::Graph& graph,
                                    const std::optional<passes::QuantizedValue>& value) {
  if (!value) {
    return std::nullopt;
  }
  const std::optional<double> scale = ir::scalar_constant(graph, value->scale);
  const std::optional<double> zero_point =
      value->zero_point == ValueId::None ? 0 : ir::scalar_constant(graph, value->zero_point);
  return scale && zero_point ? std::optional(Encoding{*scale, static_cast<int>(*zero_point)})
                             : std::nullopt;
}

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

/// None if a weight is further from its zero point than Int8 reaches.
std::optional<ByteLayer> make_layer(passes::QuantizedWeights weights, int axis, Encoding input) {
  const Shape shape = weights.values.shape();
  const std::int64_t run = element_count(std::span(shape).subspan(axis + 1));
  const Tensor wide = cast(weights.values, DType::Int16);
  const Tensor real = uninitialized(DType::Float32, shape);
  weights.values = uninitialized(DType::Int8, shape);
  const std::span<const std::int16_t> stored = wide.data<std::int16_t>();
  const std::span<float> reals = real.data<float>();
  const std::span<std::int8_t> centred = weights.values.data<std::int8_t>();
  for (std::int64_t i = 0; i < std::ssize(stored); ++i) {
    const std::int64_t channel = i / run % shape[axis];
    const int value = stored[i] - weights.zero_points[channel];
    if (value < INT8_MIN || value > INT8_MAX) {
      return std::nullopt;
    }
    centred[i] = static_cast<std::int8_t>(value);
    reals[i] = static_cast<float>(value) * weights.scales[channel];
  }
  return ByteLayer{real, std::move(weights), input.scale, input.zero_point};
}

std::optional<ByteLayer> match_layer(const ir::Graph& graph, const ir::Node& node) {
  const std::optional<int> axis = output_axis(graph, node);
  if (!axis) {
    return std::nullopt;
  }
  const auto stored = passes::match_dequantize(graph, node.inputs[0]);
  const auto input = stored && graph.constant(stored->stored) == nullptr
                         ? encoding_of(graph, stored)
                         : std::nullopt;
  auto weights = input ? passes::match_weights(graph, node.inputs[1], *axis) : std::nullopt;
  return weights ? make_layer(*std::move(weights), *axis, *input) : std::nullopt;
}

/// An output of a partition must come from a node, and so stays.
ir::Patch fold_weights(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const bool views_constant = (node.op.is<ir::Transpose>() || node.op.is<ir::Reshape>()) &&
                              graph.constant(node.inputs[0]) != nullptr;
  if (graph.is_output(node.output()) || !(views_constant || dequantizes_weights(graph, node))) {
    return std::nullopt;
  }
  if (views_constant) {
    const ValueId viewed = builder.add(node.op, node.inputs);
    return graph.constant(viewed) != nullptr ? ir::Patch({viewed}) : std::nullopt;
  }
  std::vector<Value> inputs;
  for (const ValueId input : node.inputs) {
    inputs.push_back(input == ValueId::None ? Value() : Value(*graph.constant(input)));
  }
  return ir::ValueIds{builder.constant(ir::evaluate(node.op, std::move(inputs))[0].tensor())};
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
    ValueId x = graph_->node(graph_->producer(stored)).inputs[0];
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

ir::ScalarExpr dequantizing_formula(const ByteLayer& layer, DType stored) {
  constexpr DType real = DType::Float32;
  ir::ScalarExpr expr;
  const ir::ScalarExpr::Ref level = expr.cast(expr.input(0, stored), real);
  const ir::ScalarExpr::Ref centred =
      expr.binary(BinaryKind::Sub, level, expr.constant(layer.input_zero_point, real));
  expr.binary(BinaryKind::Mul, centred, expr.constant(layer.input_scale, real));
  return expr;
}

bool has_quantization(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](ir::NodeId id) {
    return graph.node(id).op.is<ir::Dequantize>() || graph.node(id).op.is<ir::Quantize>();
  });
}

}  // namespace

ByteLayers::ByteLayers(ir::Graph& graph, bool has_integer_kernels) {
  if (!has_quantization(graph)) {
    return;
  }
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    std::optional<ByteLayer> layer = has_integer_kernels ? match_layer(graph, node) : std::nullopt;
    if (!layer) {
      return std::nullopt;
    }
    const ir::Node& dequantize = graph.node(graph.producer(node.inputs[0]));
    ir::ValueIds inputs = node.inputs;
    inputs[0] = graph.node(graph.add_node(dequantize.op, dequantize.inputs, node.sources)).output();
    inputs[1] = builder.constant(layer->real_weights);
    layers_.emplace(layer->real_weights.bytes(), *layer);
    return ir::ValueIds{builder.add(node.op, inputs)};
  });
  ir::rewrite_graph(graph, fold_weights);
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    const std::vector<ir::NodeId>& readers = graph.uses(node.output());
    const bool feeds_layer = readers.size() == 1 && find(graph, graph.node(readers[0])) != nullptr;
    return feeds_layer ? std::nullopt
                       : QuantizeExpander(builder, !layers_.empty()).dequantize(node);
  });
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return QuantizeExpander(builder, !layers_.empty()).quantize(node);
  });
}

bool ByteLayers::attach_inputs(ir::Graph& graph) const {
  const auto attach = [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    const ByteLayer* layer = find(graph, node);
    if (layer == nullptr || graph.produced_by<ir::Dequantize>(node.inputs[0]) == nullptr) {
      return std::nullopt;
    }
    const auto* with_epilogue = node.op.as<gpu::Fused>();
    gpu::Fused fused = with_epilogue != nullptr
                           ? *with_epilogue
                           : gpu::Fused{node.op, static_cast<int>(node.inputs.size()),
                                        builder.shape(node.inputs[0]), builder.type(node.output())};
    ir::ValueIds inputs = node.inputs;
    inputs[0] = graph.node(graph.producer(inputs[0])).inputs[0];
    fused.prologue = dequantizing_formula(*layer, builder.dtype(inputs[0]));
    return ir::ValueIds{builder.add(std::move(fused), inputs)};
  };
  return !layers_.empty() && ir::rewrite_graph(graph, attach);
}

const ByteLayer* ByteLayers::find(const ir::Graph& graph, const ir::Node& node) const {
  const Tensor* weights = graph.constant(node.input(1));
  const auto found = weights == nullptr ? layers_.end() : layers_.find(weights->bytes());
  return found == layers_.end() ? nullptr : &found->second;
}

bool dequantizes_weights(const ir::Graph& graph, const ir::Node& node) {
  return node.op.is<ir::Dequantize>() && std::ranges::all_of(node.inputs, [&](ValueId input) {
           return input == ValueId::None || graph.constant(input) != nullptr;
         });
}

}  // namespace offramp::cuda
