#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

// Recognises the parts of a group that a device may run on integers: Dequantize nodes, the op that
// reads them, and perhaps a Quantize after it. Only 8-bit integers that stand for float32 match.

namespace offramp::passes {

/// Int8 or UInt8 elements with one scale and zero point, which need not be constants.
struct QuantizedValue {
  ir::ValueId stored;
  ir::ValueId scale;
  /// `None` stands for zero.
  ir::ValueId zero_point;
};

/// Constant Int8 or UInt8 weights, with a scale and a zero point for each output channel.
struct QuantizedWeights {
  Tensor values;
  std::vector<float> scales;
  std::vector<int> zero_points;
};

/// What `value` is dequantised from.
std::optional<QuantizedValue> match_dequantize(const ir::Graph& graph, ir::ValueId value);
/// `value` itself, if a Quantize makes it.
std::optional<QuantizedValue> match_quantize(const ir::Graph& graph, ir::ValueId value);
/// The result of the Quantize that alone reads `value`.
std::optional<QuantizedValue> quantized_result(const ir::Graph& graph, ir::ValueId value);

/// What `value` is dequantised from, if its parameters vary along no other axis than `output_axis`.
std::optional<QuantizedWeights> match_weights(const ir::Graph& graph, ir::ValueId value,
                                              int output_axis);
/// The same from its parts, of which the scale and the zero point may be `None`.
std::optional<QuantizedWeights> constant_weights(const ir::Graph& graph,
                                                 const QuantizedValue& parts, int output_axis);

/// Whether the value is Int8 or UInt8.
bool is_byte(const ir::Graph& graph, ir::ValueId value);

}  // namespace offramp::passes
