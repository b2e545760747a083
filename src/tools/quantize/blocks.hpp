#pragma once

#include "tools/quantize/float_model.hpp"
#include "tools/quantize/graph_editor.hpp"

// Weights of 4 bits in blocks, as ONNX Runtime's MatMulNBits and GatherBlockQuantized hold them.

namespace offramp::quantizer {

/// Of the layer's weights once they are rounded; relative, as in the report.
double error_in_blocks(const Layer& layer);

/// The model with each Transpose of a constant matrix as a constant, which shares its elements.
std::shared_ptr<const onnx::ModelFile> with_transposes_folded(const onnx::ModelFile& model);

class BlockWriter {
 public:
  explicit BlockWriter(GraphEditor& editor) : editor_(&editor) {}

  /// Adds `node`, which is the layer's own or a twin of it, with its weights in blocks.
  void add_layer(const Layer& layer, onnx::NodeDef node);

 private:
  /// The names of the codes and the scales. A table and the product tied to it share them.
  const onnx::Names& add_weights(const Layer& layer, Name base);

  GraphEditor* editor_;
  std::map<std::pair<const void*, Strides>, onnx::Names> weights_;
};

}  // namespace offramp::quantizer
