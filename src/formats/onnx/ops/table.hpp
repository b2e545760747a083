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
extern const OpTable activation_ops;
extern const OpTable attention_ops;
extern const OpTable block_quantization_ops;
extern const OpTable causal_convolution_ops;
extern const OpTable control_ops;
extern const OpTable convolution_ops;
extern const OpTable einsum_ops;
extern const OpTable elementwise_ops;
extern const OpTable experts_ops;
extern const OpTable exponential_ops;
extern const OpTable generator_ops;
extern const OpTable gguf_ops;
extern const OpTable group_query_attention_ops;
extern const OpTable indexing_ops;
extern const OpTable linear_attention_ops;
extern const OpTable linear_ops;
extern const OpTable microsoft_attention_ops;
extern const OpTable ml_feature_ops;
extern const OpTable ml_linear_ops;
extern const OpTable ml_tree_ops;
extern const OpTable normalization_ops;
extern const OpTable packing_ops;
extern const OpTable paged_attention_ops;
extern const OpTable quantization_ops;
extern const OpTable random_ops;
extern const OpTable recurrent_ops;
extern const OpTable reduction_ops;
extern const OpTable regex_ops;
extern const OpTable resize_ops;
extern const OpTable sequence_ops;
extern const OpTable shape_ops;
extern const OpTable signal_ops;
extern const OpTable slicing_ops;
extern const OpTable sparse_attention_ops;
extern const OpTable text_ops;
extern const OpTable training_ops;
extern const OpTable vision_ops;

}  // namespace offramp::onnx
