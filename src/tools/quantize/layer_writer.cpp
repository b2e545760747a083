#include "tools/quantize/layer_writer.hpp"

#include <algorithm>
#include <cmath>

#include "formats/onnx/write/attributes.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::quantizer {
namespace {

using onnx::Names;
using onnx::NodeDef;

float scale_of(const Range& range) {
  // Narrower ranges hold nothing but zeros, to any layer.
  constexpr double least = 1e-12;
  const double width = double{range.high} - range.low;
  return width < least ? 1 : static_cast<float>(width / 255);
}

/// Of rank 0 if there is only one.
template <class T>
Tensor per_channel(const std::vector<T>& values) {
  return Tensor::of(values.size() == 1 ? Shape{} : Shape{std::ssize(values)}, values);
}

/// The finest scales of the weights at which the bias leaves room for the sums in 32 bits.
std::vector<float> scales_for_bias(const Layer& layer, float input_scale) {
  return transformed<std::vector<float>>(
      layer.has_bias() ? layer.bias.data<float>() : std::span<float>(),
      [&](const float value) { return std::abs(value) / input_scale * 0x1p-30F; });
}

onnx::Attribute to_float() {
  return onnx::integer_attribute("to", static_cast<std::int64_t>(DType::Float32));
}

}  // namespace

Names LayerWriter::parameters(Name value, DType dtype) {
  Names& names = parameters_[{value, dtype}];
  if (names.empty()) {
    const Range& range = recipe_->ranges.at(value);
    const float scale = scale_of(range);
    const std::int64_t zero = std::lrint(-range.low / scale) - (dtype == DType::Int8 ? 128 : 0);
    names.push_back(
        editor_->add_constant(editor_->fresh(value, "scale"), per_channel(std::vector{scale})));
    names.push_back(editor_->add_constant(editor_->fresh(value, "zero_point"),
                                          from_ints(dtype, {}, {&zero, 1})));
  }
  return names;
}

Name LayerWriter::rounded(Name value, Name range_of) {
  if (!rounded_.contains(value)) {
    const Names p = parameters(range_of);
    const Name bytes =
        editor_->add("QuantizeLinear", {value, p[0], p[1]}, {editor_->fresh(value, "quantized")});
    const Name result = editor_->fresh(value, "dequantized");
    editor_->add("DequantizeLinear", {bytes, p[0], p[1]}, {result});
    rounded_[value] = rounded_[result] = {result, range_of};
  }
  return rounded_[value].value;
}

void LayerWriter::add_layer(const Layer& layer, NodeDef node) {
  if (layer.is_in_blocks()) {
    blocks_.add_layer(layer, std::move(node));
  } else if (layer.kind == Layer::Kind::Embedding) {
    add_embedding(layer, std::move(node));
  } else if (recipe_->settings->dynamic) {
    add_dynamic(layer, std::move(node));
  } else {
    add_static(layer, std::move(node));
  }
}

Names LayerWriter::add_weights(Name base, const RoundedWeights& weights) {
  const Tensor scales = per_channel(weights.scales);
  return {editor_->add_constant(editor_->fresh(base, "quantized"), weights.values),
          editor_->add_constant(editor_->fresh(base, "scale"), scales),
          editor_->add_constant(editor_->fresh(base, "zero_point"),
                                Tensor(DType::Int8, scales.shape()))};
}

Name LayerWriter::dequantize(Names parts, int axis) {
  const Name result = editor_->fresh(parts.front(), "real");
  return editor_->add("DequantizeLinear", std::move(parts), {result},
                      {onnx::integer_attribute("axis", axis)});
}

void LayerWriter::add_static(const Layer& layer, NodeDef node) {
  node.inputs[0] = rounded(node.inputs[0], node.inputs[0]);
  const float input_scale = scale_of(recipe_->ranges.at(rounded_[node.inputs[0]].range_of));
  const RoundedWeights weights =
      round_weights(layer.weights, layer.channel_axis, layer.bits, recipe_->settings->per_channel,
                    scales_for_bias(layer, input_scale));
  node.inputs[1] = dequantize(add_weights(node.inputs[1], weights), layer.channel_axis);
  if (layer.has_bias()) {
    node.inputs.resize(3);
    node.inputs[2] = add_bias(layer, weights, input_scale);
  }
  editor_->add(std::move(node));
}

/// In the steps of the sums, and less what the rounding of the weights adds on average.
Name LayerWriter::add_bias(const Layer& layer, const RoundedWeights& weights, float input_scale) {
  const std::vector<float> drift = rounding_bias(layer.weights, layer.channel_axis, weights,
                                                 recipe_->means.at(layer.node->inputs[0]));
  std::vector<float> scales = weights.scales;
  for (float& scale : scales) {
    scale *= input_scale;
  }
  const std::span<const float> bias = layer.bias.data<float>();
  std::vector<std::int32_t> steps(bias.size());
  for (std::size_t i = 0; i < bias.size(); ++i) {
    steps[i] =
        static_cast<std::int32_t>(std::lrint((bias[i] - drift[i]) / scales[i % scales.size()]));
  }
  const Name base = layer.node->outputs[0];
  return dequantize(
      {editor_->add_constant(editor_->fresh(base, "bias"), Tensor::of(layer.bias.shape(), steps)),
       editor_->add_constant(editor_->fresh(base, "bias_scale"), per_channel(scales))},
      0);
}

Name LayerWriter::row_peaks(Name value) {
  // Its reciprocal is finite, so a row of zeros stays one.
  constexpr float least = 1e-30F;
  const Name axes =
      editor_->add_constant(editor_->fresh(value, "axes"), Tensor::of<std::int64_t>({1}, {-1}));
  const Name floor =
      editor_->add_constant(editor_->fresh(value, "floor"), per_channel(std::vector{least}));
  const Name sizes = editor_->add("Abs", {value}, {editor_->fresh(value, "sizes")});
  const Name largest = editor_->add("ReduceMax", {sizes, axes}, {editor_->fresh(value, "largest")});
  return editor_->add("Max", {largest, floor}, {editor_->fresh(value, "peaks")});
}

const Names& LayerWriter::dynamic_input(Name value, std::vector<float> balance) {
  Names& parts = dynamic_[value];
  if (parts.empty()) {
    for (const Name suffix : {"quantized", "scale", "zero_point"}) {
      parts.push_back(editor_->fresh(value, suffix));
    }
    if (!balance.empty()) {
      std::ranges::transform(balance, balance.begin(), [](float it) { return 1 / it; });
      const Name factors =
          editor_->add_constant(editor_->fresh(value, "balance"), per_channel(balance));
      value = editor_->add("Mul", {value, factors}, {editor_->fresh(value, "balanced")});
    }
    const Name peaks = row_peaks(value);
    const Name rows = editor_->add("Div", {value, peaks}, {editor_->fresh(value, "rows")});
    editor_->add("DynamicQuantizeLinear", {rows}, parts);
    parts.push_back(peaks);
  }
  return parts;
}

void LayerWriter::add_dynamic(const Layer& layer, NodeDef node) {
  const Name result = node.outputs[0];
  const Names& input = dynamic_input(node.inputs[0], layer.balance);
  Tensor matrix = layer.channel_axis == 1 ? layer.weights : transposed_view(layer.weights, {1, 0});
  if (!layer.balance.empty()) {
    matrix = scale_rows(matrix, layer.balance);
  }
  const Names weights = add_weights(
      node.inputs[1], round_weights(matrix, 1, layer.bits, recipe_->settings->per_channel));
  const Name bias = node.inputs.size() > 2 ? node.inputs[2] : Name();
  const Name scales = editor_->add("Mul", {input[1], weights[1]}, {editor_->fresh(result, "step")});
  node.op_type = "MatMulInteger";
  node.attributes.clear();
  node.inputs = {input[0], weights[0], input[2], weights[2]};
  node.outputs = {editor_->fresh(result, "sums")};
  const Name sums = editor_->add(std::move(node));
  const Name steps = editor_->add("Cast", {sums}, {editor_->fresh(result, "steps")}, {to_float()});
  const Name rows = editor_->add("Mul", {steps, scales}, {editor_->fresh(result, "rows")});
  const Name product = editor_->add("Mul", {rows, input[3]},
                                    {bias.empty() ? result : editor_->fresh(result, "product")});
  if (!bias.empty()) {
    editor_->add("Add", {product, bias}, {result});
  }
}

/// Looks the bytes up first: a DequantizeLinear before the Gather would have other runtimes convert
/// the whole table in every run.
void LayerWriter::add_embedding(const Layer& layer, NodeDef node) {
  const RoundedWeights table =
      round_weights(layer.weights, 0, layer.bits, recipe_->settings->per_channel);
  const Name base = node.inputs[0];
  const Name result = node.outputs[0];
  const Shape shape = table.scales.size() == 1 ? Shape{} : Shape{std::ssize(table.scales), 1};
  Name scales =
      editor_->add_constant(editor_->fresh(base, "scale"), Tensor::of(shape, table.scales));
  if (!shape.empty()) {
    scales = editor_->add("Gather", {scales, node.inputs[1]}, {editor_->fresh(result, "step")});
  }
  node.inputs[0] = editor_->add_constant(editor_->fresh(base, "quantized"), table.values);
  node.outputs = {editor_->fresh(result, "quantized")};
  const Name bytes = editor_->add(std::move(node));
  const Name steps = editor_->add("Cast", {bytes}, {editor_->fresh(result, "steps")}, {to_float()});
  editor_->add("Mul", {steps, scales}, {result});
}

}  // namespace offramp::quantizer
