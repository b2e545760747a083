#pragma once

#include <span>

#include "formats/tflite/node.hpp"

namespace offramp::tflite {

/// Spells out one TFLite op, in every version, as core ops.
using Translator = Outputs (*)(Node& node);

/// Calls `translator` for the real parts of complex inputs, and again for the imaginary parts.
Outputs translate_each_part(Node& node, Translator translator);

/// For an op that treats the two parts of a complex number alike, and apart.
template <Translator translator>
Outputs each_part(Node& node) {
  return translate_each_part(node, translator);
}

struct OpEntry {
  std::string_view type;
  Translator translator;
  bool is_custom = false;
};

using OpTable = std::span<const OpEntry>;

/// Null if the op is not supported.
Translator find_translator(const Operator& op);

/// The caller's op of that type, or null.
const CustomOp* find_custom_op(std::span<const CustomOp> ops, const Operator& op);
Outputs translate_custom_op(Node& node, const CustomOp& op);

// Each family's table stands at the end of the file of that name.
OpTable control_ops();
OpTable convolution_ops();
OpTable detection_ops();
OpTable elementwise_ops();
OpTable generator_ops();
OpTable indexing_ops();
OpTable linear_ops();
OpTable recurrent_ops();
OpTable reduction_ops();
OpTable resize_ops();
OpTable resource_ops();
OpTable shape_ops();
OpTable signal_ops();
OpTable slicing_ops();
OpTable stablehlo_ops();

}  // namespace offramp::tflite
