#include "tools/quantize/blocks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/onnx/write/attributes.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::quantizer {
namespace {

constexpr Name microsoft = "com.microsoft";
/// The code that stands for 0 where a file gives no zero points.
constexpr int zero_code = 8;

struct Blocks {
  /// Rows by blocks by bytes, each byte with its first code in its low half.
  Tensor codes;
  /// Rows by blocks, of the weights' type.
  Tensor scales;
  double error = 0;
};

/// With a row for each output channel, or for each entry of a table.
Tensor rows_of(const Layer& layer) {
  return layer.channel_axis == 0 ? layer.weights : transposed_view(layer.weights, {1, 0});
}

/// Each block's largest weight gets the code 0, the one that has no opposite.
Blocks round_in_blocks(const Tensor& rows) {
  const Tensor dense = cast(rows, DType::Float32).contiguous();
  const std::int64_t count = rows.shape()[0];
  const std::int64_t depth = rows.shape()[1];
  const std::int64_t per_row = (depth + block_size - 1) / block_size;
  const auto block = [&](std::int64_t i) {
    const std::int64_t start = i % per_row * block_size;
    return dense.data<float>().subspan((i / per_row * depth) + start,
                                       std::min(block_size, depth - start));
  };
  const Tensor exact_scales(DType::Float32, {count, per_row});
  for (std::int64_t i = 0; i < exact_scales.size(); ++i) {
    exact_scales.data<float>()[i] =
        std::ranges::max(block(i), {}, [](float x) { return std::abs(x); }) / -zero_code;
  }
  Blocks result{Tensor(DType::UInt8, {count, per_row, block_size / 2}),
                cast(exact_scales, rows.dtype())};
  const Tensor scales = cast(result.scales, DType::Float32);
  std::uint8_t* bytes = result.codes.data<std::uint8_t>().data();
  double lost = 0;
  double total = std::numeric_limits<double>::min();
  for (std::int64_t i = 0; i < scales.size(); ++i) {
    const std::span<const float> reals = block(i);
    const float scale = scales.data<float>()[i];
    for (std::int64_t k = 0; k < block_size; ++k) {
      const float real = k < std::ssize(reals) ? reals[k] : 0;
      const float steps =
          scale == 0 ? 0 : std::clamp<float>(std::rint(real / scale), -zero_code, zero_code - 1);
      bytes[((i * block_size) + k) / 2] |= (static_cast<int>(steps) + zero_code) << (k % 2 * 4);
      lost += std::pow(double{steps} * scale - real, 2);
      total += double{real} * real;
    }
  }
  result.error = std::sqrt(lost / total);
  return result;
}

}  // namespace

double error_in_blocks(const Layer& layer) {
  return round_in_blocks(rows_of(layer)).error;
}

std::shared_ptr<const onnx::ModelFile> with_transposes_folded(const onnx::ModelFile& model) {
  std::map<Name, Tensor> matrices;
  for (const onnx::Initializer& constant : model.graph.initializers) {
    if (constant.tensor.rank() == 2) {
      matrices[constant.name] = constant.tensor;
    }
  }
  GraphEditor editor(model);
  for (const onnx::NodeDef& node : model.graph.nodes) {
    const bool swaps_axes = node.domain.empty() && node.op_type == "Transpose" &&
                            (node.attributes.empty() || node.attributes[0].integers == Shape{1, 0});
    if (swaps_axes && matrices.contains(node.inputs[0])) {
      editor.add_constant(node.outputs[0], transposed_view(matrices[node.inputs[0]], {1, 0}));
    } else {
      editor.add(node);
    }
  }
  return std::move(editor).finish();
}

const onnx::Names& BlockWriter::add_weights(const Layer& layer, Name base) {
  const Tensor rows = rows_of(layer);
  onnx::Names& names = weights_[{rows.pointer(), rows.strides()}];
  if (names.empty()) {
    const Blocks blocks = round_in_blocks(rows);
    names = {editor_->add_constant(editor_->fresh(base, "quantized"), blocks.codes),
             editor_->add_constant(editor_->fresh(base, "scales"), blocks.scales)};
  }
  return names;
}

void BlockWriter::add_layer(const Layer& layer, onnx::NodeDef node) {
  using onnx::integer_attribute;
  editor_->import_opset(microsoft, 1);
  node.domain = microsoft;
  node.attributes = {integer_attribute("bits", 4), integer_attribute("block_size", block_size)};
  if (layer.kind == Layer::Kind::Embedding) {
    const Name base = node.inputs[0];
    const onnx::Names& table = add_weights(layer, base);
    const Name shape = editor_->add_constant(editor_->fresh(base, "shape"),
                                             Tensor::of<std::int64_t>({2}, {0, -1}));
    const Name rows = editor_->add("Reshape", {table[0], shape}, {editor_->fresh(base, "rows")});
    node.op_type = "GatherBlockQuantized";
    node.inputs = {rows, node.inputs[1], table[1]};
    editor_->add(std::move(node));
    return;
  }
  const onnx::Names& weights = add_weights(layer, node.inputs[1]);
  const Name bias = node.inputs.size() > 2 ? node.inputs[2] : Name();
  const Name result = node.outputs[0];
  node.op_type = "MatMulNBits";
  node.attributes.push_back(integer_attribute("N", layer.weights.shape()[layer.channel_axis]));
  node.attributes.push_back(integer_attribute("K", layer.weights.shape()[1 - layer.channel_axis]));
  // Activations may be rounded to bytes in blocks, which loses far less than the weights do.
  node.attributes.push_back(integer_attribute("accuracy_level", 4));
  node.inputs = {node.inputs[0], weights[0], weights[1]};
  node.outputs = {bias.empty() ? result : editor_->fresh(result, "product")};
  const Name product = editor_->add(std::move(node));
  if (!bias.empty()) {
    editor_->add("Add", {product, bias}, {result});
  }
}

}  // namespace offramp::quantizer
