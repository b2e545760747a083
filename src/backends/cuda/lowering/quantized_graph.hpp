#pragma once

#include <map>

#include "ir/graph.hpp"
#include "passes/quantized/group.hpp"

// A quantised partition becomes a float one, in which some layers also have a route on integers.

namespace offramp::cuda {

/// A convolution or product whose two factors both stand for 8-bit integers.
struct ByteLayer {
  /// The weights that the graph holds, and the same with their zero points taken off.
  Tensor real_weights;
  passes::QuantizedWeights weights;
  double input_scale;
  int input_zero_point;
};

class ByteLayers {
 public:
  /// Before fusion: dequantises the weights, and turns the other Quantize and Dequantize nodes into
  /// arithmetic that fuses. If `has_integer_kernels`, a layer that suits them is noted, and keeps a
  /// Dequantize of its own.
  ByteLayers(ir::Graph& graph, bool has_integer_kernels);

  /// After fusion: makes each such Dequantize the prologue of its layer.
  bool attach_inputs(ir::Graph& graph) const;

  /// Null for any other node.
  const ByteLayer* find(const ir::Graph& graph, const ir::Node& node) const;

 private:
  /// By the address of the real weights, which outlasts the ids of values.
  std::map<const std::byte*, ByteLayer> layers_;
};

/// Whether the node is a Dequantize of constants, which needs no kernel.
bool dequantizes_weights(const ir::Graph& graph, const ir::Node& node);

}  // namespace offramp::cuda
