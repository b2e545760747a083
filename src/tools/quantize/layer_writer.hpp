#pragma once

#include "tools/quantize/blocks.hpp"
#include "tools/quantize/graph_editor.hpp"
#include "tools/quantize/rewrite.hpp"
#include "tools/quantize/weights.hpp"

namespace offramp::quantizer {

/// Spells out quantised values and layers in the forms that other runtimes fuse too.
class LayerWriter {
 public:
  LayerWriter(GraphEditor& editor, const Recipe& recipe)
      : editor_(&editor), recipe_(&recipe), blocks_(editor) {}

  /// The names of a scale and a zero point for the range of `value`.
  onnx::Names parameters(Name value, DType dtype = DType::UInt8);

  /// `value` after quantising to the range of `range_of` and dequantising. It is added once.
  Name rounded(Name value, Name range_of);
  /// Notes that `value` is dequantised as it is.
  void set_rounded(Name value) { rounded_[value] = {value, value}; }

  /// Adds `node`, which is the layer's own or a twin of it, in its quantised form.
  void add_layer(const Layer& layer, onnx::NodeDef node);

 private:
  struct Rounded {
    Name value;
    Name range_of;
  };

  /// The names of the values, the scales and the zero points.
  onnx::Names add_weights(Name base, const RoundedWeights& weights);
  Name dequantize(onnx::Names parts, int axis);
  void add_static(const Layer& layer, onnx::NodeDef node);
  Name add_bias(const Layer& layer, const RoundedWeights& weights, float input_scale);
  /// The largest magnitude in each row.
  Name row_peaks(Name value);
  /// The outputs of a DynamicQuantizeLinear of the value's rows, each divided by its peak, and then
  /// those peaks. It is added once.
  const onnx::Names& dynamic_input(Name value, std::vector<float> balance);
  void add_dynamic(const Layer& layer, onnx::NodeDef node);
  void add_embedding(const Layer& layer, onnx::NodeDef node);

  GraphEditor* editor_;
  const Recipe* recipe_;
  BlockWriter blocks_;
  std::map<std::pair<Name, DType>, onnx::Names> parameters_;
  std::map<Name, Rounded> rounded_;
  std::map<Name, onnx::Names> dynamic_;
};

}  // namespace offramp::quantizer
