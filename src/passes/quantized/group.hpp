#pragma once

#include <optional>
#include <vector>

#include "ir/rewrite.hpp"

// The one definition of a quantised group, which a device may run as one op on integers:
//
//     Dequantize nodes -> an op -> perhaps a bias and an activation -> Quantize
//
// Placement keeps a group together (placed_groups.hpp), and each back end builds an op of its own
// from the parts that these functions match. Only 8-bit integers that stand for float32 match.

namespace offramp::passes {

/// Int8 or UInt8 elements with one scale and zero point, which need not be constants.
struct QuantizedValue {
  ir::ValueId stored;
  ir::ValueId scale;
  /// `None` stands for zero.
  ir::ValueId zero_point;
};

/// The scale and the zero point of a QuantizedValue, where both are constants.
struct Encoding {
  double scale;
  int zero_point;
};

/// Constant Int8 or UInt8 weights, with a scale and a zero point for each output channel.
struct QuantizedWeights {
  Tensor values;
  std::vector<float> scales;
  std::vector<int> zero_points;
};

/// A convolution or a product whose two factors both stand for bytes.
struct QuantizedLayer {
  QuantizedValue input;
  QuantizedWeights weights;
};

bool has_quantization(const ir::Graph& graph);

/// What `value` is dequantised from.
std::optional<QuantizedValue> match_dequantize(const ir::Graph& graph, ir::ValueId value);
/// `value` itself, if a Quantize makes it.
std::optional<QuantizedValue> match_quantize(const ir::Graph& graph, ir::ValueId value);
std::optional<Encoding> encoding_of(const ir::Graph& graph,
                                    const std::optional<QuantizedValue>& value);
/// The result of the Quantize that alone reads `value`.
std::optional<QuantizedValue> quantized_result(const ir::Graph& graph, ir::ValueId value);

/// What `value` is dequantised from, if its parameters vary along no other axis than `output_axis`.
std::optional<QuantizedWeights> match_weights(const ir::Graph& graph, ir::ValueId value,
                                              int output_axis);
/// The same from its parts, of which the scale and the zero point may be `None`.
std::optional<QuantizedWeights> constant_weights(const ir::Graph& graph,
                                                 const QuantizedValue& parts, int output_axis);
/// `op` is the node's own, or the one at the head of a back end's fused op.
std::optional<QuantizedLayer> match_layer(const ir::Graph& graph, const ir::Node& node,
                                          const ir::Op& op);

/// A constant, perhaps dequantised with constants, and then perhaps transposed.
bool is_weight(const ir::Graph& graph, ir::ValueId value);
/// The numbers that such a weight stands for.
Tensor real_weights(const ir::Graph& graph, ir::ValueId value);
/// Whether the node is a Dequantize of constants, which needs no kernel.
bool dequantizes_weights(const ir::Graph& graph, const ir::Node& node);
/// Replaces such a node with its result.
ir::Patch fold_dequantize(ir::Builder& builder, const ir::Node& node);

}  // namespace offramp::passes
