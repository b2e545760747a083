#include "formats/onnx/ops/table.hpp"

#include <array>

#include "formats/onnx/ops/catalogue.hpp"

namespace offramp::onnx {
namespace {

using Translators = std::map<std::pair<Name, Name>, Translator>;

Translators all_translators() {
  const std::array families = {
      activation_ops,
      attention_ops,
      block_quantization_ops,
      causal_convolution_ops,
      control_ops,
      convolution_ops,
      einsum_ops,
      elementwise_ops,
      experts_ops,
      exponential_ops,
      generator_ops,
      gguf_ops,
      group_query_attention_ops,
      indexing_ops,
      linear_attention_ops,
      linear_ops,
      microsoft_attention_ops,
      ml_feature_ops,
      ml_linear_ops,
      ml_tree_ops,
      normalization_ops,
      packing_ops,
      paged_attention_ops,
      quantization_ops,
      random_ops,
      recurrent_ops,
      reduction_ops,
      resize_ops,
      sequence_ops,
      shape_ops,
      signal_ops,
      slicing_ops,
      sparse_attention_ops,
      text_ops,
      training_ops,
      vision_ops,
#ifndef __EMSCRIPTEN__  // The browser build has no RE2.
      regex_ops,
#endif
  };
  Translators all;
  for (const OpTable family : families) {
    for (const OpEntry& entry : family) {
      all.emplace(std::pair(entry.domain, entry.op_type), entry.translator);
    }
  }
  return all;
}

}  // namespace

Outputs compute_in_float32(Node& node, Translator translator, int typed) {
  const DType dtype = node.input(typed).dtype();
  if (!is_half(dtype)) {
    return translator(node);
  }
  node.widen_inputs(dtype);
  Outputs outputs = translator(node);
  for (Wire& output : outputs.wires) {
    output = output && output.dtype() == DType::Float32 ? output.cast(dtype) : output;
  }
  return outputs;
}

Translator find_translator(Name domain, Name op_type) {
  static const Translators all = all_translators();
  const auto found = all.find({domain, op_type});
  return found == all.end() ? nullptr : found->second;
}

std::vector<std::pair<Name, Name>> supported_ops() {
  std::vector<std::pair<Name, Name>> ops;
  for (const auto& [op, translator] : all_translators()) {
    ops.push_back(op);
  }
  return ops;
}

std::int64_t newest_opset(Name domain) {
  if (domain.empty()) {
    return 29;
  }
  return domain == ml_domain ? 5 : 1;
}

}  // namespace offramp::onnx
