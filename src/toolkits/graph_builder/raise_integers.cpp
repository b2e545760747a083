#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/evaluation.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/quantize.hpp"
#include "tensor/convert.hpp"
#include "toolkits/graph_builder/ops.hpp"
#include "toolkits/graph_builder/raise.hpp"

namespace offramp::graph_builder {
namespace {

using namespace ir;

struct Operand {
  ValueId stored;
  Affine affine;
};

bool is_byte(DType dtype) {
  return dtype == DType::Int8 || dtype == DType::UInt8;
}

const Node* find_maker(const Graph& graph, ValueId value) {
  return graph.producer(value) == NodeId::None ? nullptr : &graph.node(graph.producer(value));
}

/// Of a Quantize or Dequantize whose scales are positive constants, with one zero point.
std::optional<Affine> affine_of(const Graph& graph, const Node& node) {
  const Tensor* scale = graph.constant(node.input(1));
  const Tensor* zero = node.input(2) == ValueId::None ? nullptr : graph.constant(node.input(2));
  if (scale == nullptr || scale->dtype() != DType::Float32 || scale->rank() > 1 ||
      scale->size() == 0 || (zero == nullptr && node.input(2) != ValueId::None)) {
    return std::nullopt;
  }
  const std::vector<double> scales = to_doubles(*scale);
  const Shape zeros = zero == nullptr ? Shape{0} : to_ints(*zero);
  if (zeros != Shape(zeros.size(), zeros[0]) ||
      !std::all_of(scales.begin(), scales.end(), [](double one) { return one > 0; })) {
    return std::nullopt;
  }
  return Affine{{scales.begin(), scales.end()}, static_cast<std::int32_t>(zeros[0])};
}

std::optional<Operand> dequantized_bytes(const Graph& graph, ValueId value) {
  const auto* op = graph.produced_by<Dequantize>(value);
  if (op == nullptr || op->to != DType::Float32 || op->block_size > 0) {
    return std::nullopt;
  }
  const Node& node = *find_maker(graph, value);
  const std::optional<Affine> affine = affine_of(graph, node);
  if (!affine || !is_byte(graph.type(node.input(0)).dtype) ||
      (affine->scales.size() > 1 && op->axis != 0)) {
    return std::nullopt;
  }
  return Operand{node.input(0), *affine};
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

Tensor real_weights(const Graph& graph, ValueId value) {
  if (const Tensor* constant = graph.constant(value)) {
    return *constant;
  }
  const Node& node = *find_maker(graph, value);
  std::vector<Value> inputs;
  for (const ValueId input : node.inputs) {
    inputs.push_back(input == ValueId::None ? Value() : real_weights(graph, input));
  }
  return evaluate(node.op, std::move(inputs)).front().tensor();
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
                                   : to_doubles(real_weights(b.graph(), bias));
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
  const auto* op = node.op.as<Quantize>();
  const std::optional<Affine> affine = op == nullptr ? std::nullopt : affine_of(graph, node);
  return affine && affine->scales.size() == 1 && is_byte(op->to) ? affine : std::nullopt;
}

}  // namespace

Patch raise_group(Builder& b, const Node& node, std::span<const std::string_view> ops) {
  const Graph& graph = b.graph();
  const auto member_behind = [&](ValueId value) {
    const Node* maker = find_maker(graph, value);
    return maker != nullptr && graph.has_single_use(value) &&
                   std::find(ops.begin(), ops.end(), maker->op.name()) != ops.end()
               ? maker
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
    return ValueIds{b.constant(real_weights(graph, node.output()))};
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
