#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/activation.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/quantize.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/graph_builder/ops.hpp"
#include "toolkits/graph_builder/raise.hpp"

namespace offramp::graph_builder {
namespace {

using namespace ir;

struct Operand {
  ValueId stored;
  Affine affine;
};

/// Vendors take only positive scales.
std::optional<Affine> affine_of(const Graph& graph,
                                const std::optional<passes::QuantizedValue>& value) {
  const std::optional<passes::Encoding> encoding = encoding_of(graph, value);
  return encoding && encoding->scale > 0
             ? std::optional(Affine{{static_cast<float>(encoding->scale)}, encoding->zero_point})
             : std::nullopt;
}

std::optional<Operand> dequantized_bytes(const Graph& graph, ValueId value) {
  const auto bytes = passes::match_dequantize(graph, value);
  if (bytes) {
    const std::optional<Affine> affine = affine_of(graph, bytes);
    return affine ? std::optional(Operand{bytes->stored, *affine}) : std::nullopt;
  }
  const auto weights = passes::match_weights(graph, value, 0);
  if (!weights ||
      weights->zero_points != std::vector(weights->scales.size(), weights->zero_points[0]) ||
      !std::ranges::all_of(weights->scales, [](float scale) { return scale > 0; })) {
    return std::nullopt;
  }
  return Operand{graph.producing_node(value).input(0), {weights->scales, weights->zero_points[0]}};
}

/// The same real numbers in the other 8-bit type.
void convert_constant(Builder& b, Operand& operand, DType to) {
  const Tensor& values = *b.graph().constant(operand.stored);
  if (values.dtype() != to) {
    const int shift = to == DType::UInt8 ? 128 : -128;
    Shape shifted = to_ints(values);
    for (std::int64_t& value : shifted) {
      value += shift;
    }
    operand.stored = b.constant(from_ints(to, values.shape(), shifted));
    operand.affine.zero_point += shift;
  }
}

std::optional<Operand> integer_operand(Builder& b, ValueId value, DType dtype, bool is_weights) {
  std::optional<Operand> operand =
      value == ValueId::None ? std::nullopt : dequantized_bytes(b.graph(), value);
  if (!operand) {
    return std::nullopt;
  }
  const bool is_per_channel = operand->affine.scales.size() > 1;
  const bool is_constant = b.graph().constant(operand->stored) != nullptr;
  if (is_constant) {
    convert_constant(b, *operand, is_per_channel ? DType::Int8 : dtype);
  }
  const bool fits = is_per_channel ? is_weights && operand->affine.zero_point == 0
                                   : b.dtype(operand->stored) == dtype;
  return fits && (is_constant || !is_weights) ? operand : std::nullopt;
}

/// A layer without a bias gets zeros.
std::optional<Operand> integer_bias(Builder& b, const Node& layer, const Affine& input,
                                    const Affine& weights) {
  const ValueId bias = layer.input(2);
  if (bias != ValueId::None && !is_weight(b.graph(), bias)) {
    return std::nullopt;
  }
  Affine affine = weights;
  affine.zero_point = 0;
  for (float& scale : affine.scales) {
    scale *= input.scales[0];
  }
  std::vector<double> values = bias == ValueId::None
                                   ? std::vector<double>(b.shape(layer.input(1))[0].value())
                                   : to_doubles(passes::real_weights(b.graph(), bias));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::nearbyint(values[i] / affine.scales[i % affine.scales.size()]);
    if (std::isnan(values[i]) || std::abs(values[i]) > std::numeric_limits<std::int32_t>::max()) {
      return std::nullopt;
    }
  }
  return Operand{b.constant(from_doubles(DType::Int32, {std::ssize(values)}, values)), affine};
}

std::optional<ValueId> on_integers(Builder& b, const Node& node, const Affine& output,
                                   const Type& result) {
  const bool is_layer = node.op.is<Conv>() || node.op.is<Dense>();
  const auto* binary = node.op.as<Binary>();
  // Vendors divide by way of a reciprocal, which the operand's integers cannot hold.
  if (binary != nullptr && binary->kind == BinaryKind::Div) {
    return std::nullopt;
  }
  OnIntegers op{node.op, {}, output, result};
  ValueIds inputs;
  for (std::size_t i = 0; i < (is_layer ? 3 : node.inputs.size()); ++i) {
    const std::optional<Operand> operand =
        is_layer && i == 2 ? integer_bias(b, node, *op.inputs[0], *op.inputs[1])
                           : integer_operand(b, node.input(i), result.dtype, is_layer && i == 1);
    if (!operand || (binary != nullptr && b.rank(operand->stored) != result.rank())) {
      return std::nullopt;
    }
    inputs.push_back(operand->stored);
    op.inputs.emplace_back(operand->affine);
  }
  return b.add(std::move(op), std::move(inputs));
}

/// Whether saturating to this type clips at least as tightly as the activation does.
bool is_implied(const Activation& clamp, const Affine& affine, DType dtype) {
  const bool is_relu = clamp.kind == ActivationKind::Relu;
  const auto level = [&](double real) {
    return std::nearbyint(real / affine.scales[0]) + affine.zero_point;
  };
  const int lowest = dtype == DType::Int8 ? -128 : 0;
  return level(is_relu ? 0 : clamp.alpha) <= lowest &&
         (is_relu || level(clamp.beta) >= lowest + 255);
}

std::optional<Affine> quantized_to(const Graph& graph, const Node& node) {
  return affine_of(graph, passes::match_quantize(graph, node.output()));
}

/// Of the Quantize that makes these bytes or the Dequantize that reads them, a few views away.
std::optional<Affine> affine_nearby(const Graph& graph, ValueId bytes) {
  constexpr int most_views = 8;
  const auto is_view = [&](NodeId id) {
    return id != NodeId::None && graph.node(id).op.traits().is_view;
  };
  ValueId earlier = bytes;
  for (int views = 0; views < most_views && is_view(graph.producer(earlier)); ++views) {
    earlier = graph.producing_node(earlier).input(0);
  }
  if (const auto written = passes::match_quantize(graph, earlier)) {
    return affine_of(graph, written);
  }
  for (int views = 0; views < most_views && !graph.uses(bytes).empty(); ++views) {
    const NodeId reader = graph.uses(bytes).front();
    if (!is_view(reader)) {
      const Node& node = graph.node(reader);
      return node.op.is<Dequantize>()
                 ? affine_of(graph, passes::match_dequantize(graph, node.output()))
                 : std::nullopt;
    }
    bytes = graph.node(reader).output();
  }
  return std::nullopt;
}

}  // namespace

std::optional<Op> view_on_integers(const Graph& graph, const Node& node,
                                   std::span<const std::string_view> ops) {
  if (!node.op.traits().is_view || !contains(ops, node.op.name()) ||
      !is_byte(graph.type(node.output()).dtype)) {
    return std::nullopt;
  }
  const std::optional<Affine> affine = affine_nearby(graph, node.output());
  return affine
             ? std::optional<Op>(OnIntegers{node.op, {affine}, affine, graph.type(node.output())})
             : std::nullopt;
}

Patch raise_group(Builder& b, const Node& node, std::span<const std::string_view> ops) {
  const Graph& graph = b.graph();
  const auto member_behind = [&](ValueId value) {
    const NodeId maker = graph.producer(value);
    return maker != NodeId::None && graph.has_single_use(value) &&
                   contains(ops, graph.node(maker).op.name())
               ? &graph.node(maker)
               : nullptr;
  };
  const std::optional<Affine> output = quantized_to(graph, node);
  const Node* last = output ? member_behind(node.input(0)) : nullptr;
  if (last == nullptr) {
    return std::nullopt;
  }
  const Type& result = graph.type(node.output());
  if (const std::optional<ValueId> whole = on_integers(b, *last, *output, result)) {
    return ValueIds{*whole};
  }
  // Clamping commutes with quantising.
  const auto* clamp = last->op.as<Activation>();
  const bool clamps = clamp != nullptr &&
                      (clamp->kind == ActivationKind::Relu || clamp->kind == ActivationKind::Clip);
  const Node* main = clamps ? member_behind(last->input(0)) : nullptr;
  const std::optional<ValueId> unclamped =
      main == nullptr ? std::nullopt : on_integers(b, *main, *output, result);
  if (!unclamped) {
    return std::nullopt;
  }
  return ValueIds{is_implied(*clamp, *output, result.dtype)
                      ? *unclamped
                      : b.add(OnIntegers{*clamp, {output}, output, result}, {*unclamped})};
}

Patch raise_conversion(Builder& b, const Node& node) {
  const Graph& graph = b.graph();
  const Type& result = graph.type(node.output());
  if (is_weight(graph, node.output()) && !graph.is_output(node.output())) {
    return ValueIds{b.constant(passes::real_weights(graph, node.output()))};
  }
  if (const std::optional<Affine> output = quantized_to(graph, node)) {
    return ValueIds{
        b.add(OnIntegers{Cast{result.dtype}, {std::nullopt}, output, result}, {node.input(0)})};
  }
  const std::optional<Operand> input = dequantized_bytes(graph, node.output());
  if (input && input->affine.scales.size() == 1) {
    return ValueIds{
        b.add(OnIntegers{Cast{result.dtype}, {input->affine}, {}, result}, {input->stored})};
  }
  return std::nullopt;
}

}  // namespace offramp::graph_builder
