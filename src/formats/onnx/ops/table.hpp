#pragma once

#include <span>

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// Spells out one ONNX op, in every version, as core ops.
using Translator = Outputs (*)(Node& node);

/// Calls `translator` with float32 in place of the 16-bit type of input `typed`, and gives its
/// float32 results that type again. Other types pass unchanged.
Outputs compute_in_float32(Node& node, Translator translator, int typed = 0);

/// For an op that is spelled out as several steps of arithmetic, or with numbers from attributes.
/// In 16 bits, each of those could overflow or lose its digits.
template <Translator translator, int typed = 0>
Outputs in_float32(Node& node) {
  return compute_in_float32(node, translator, typed);
}

struct OpEntry {
  Name op_type;
  Translator translator;
  /// Empty for ONNX's own.
  Name domain = {};
};

using OpTable = std::span<const OpEntry>;

constexpr Name ml_domain = "ai.onnx.ml";
constexpr Name microsoft_domain = "com.microsoft";

/// Null if the op is not supported.
Translator find_translator(Name domain, Name op_type);
std::int64_t newest_opset(Name domain);

// Each family's table stands at the end of the file of that name.
OpTable activation_ops();
OpTable attention_ops();
OpTable block_quantization_ops();
OpTable control_ops();
OpTable convolution_ops();
OpTable einsum_ops();
OpTable elementwise_ops();
OpTable experts_ops();
OpTable exponential_ops();
OpTable generator_ops();
OpTable gguf_ops();
OpTable group_query_attention_ops();
OpTable indexing_ops();
OpTable linear_attention_ops();
OpTable linear_ops();
OpTable microsoft_attention_ops();
OpTable ml_feature_ops();
OpTable ml_linear_ops();
OpTable ml_tree_ops();
OpTable normalization_ops();
OpTable packing_ops();
OpTable quantization_ops();
OpTable random_ops();
OpTable recurrent_ops();
OpTable reduction_ops();
OpTable regex_ops();
OpTable resize_ops();
OpTable sequence_ops();
OpTable shape_ops();
OpTable signal_ops();
OpTable slicing_ops();
OpTable text_ops();
OpTable training_ops();
OpTable vision_ops();

}  // namespace offramp::onnx
