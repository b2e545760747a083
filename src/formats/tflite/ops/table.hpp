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
extern const OpTable control_ops;
extern const OpTable convolution_ops;
extern const OpTable detection_ops;
extern const OpTable elementwise_ops;
extern const OpTable generator_ops;
extern const OpTable indexing_ops;
extern const OpTable linear_ops;
extern const OpTable recurrent_ops;
extern const OpTable reduction_ops;
extern const OpTable resize_ops;
extern const OpTable resource_ops;
extern const OpTable shape_ops;
extern const OpTable signal_ops;
extern const OpTable slicing_ops;
extern const OpTable stablehlo_ops;

}  // namespace offramp::tflite
