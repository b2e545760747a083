// ONNX's own attention ops.

#include <array>

#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/nesting.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::onnx {
namespace {

/// A mask that is shorter than the keys blocks the rest.
Wire given_bias(Node& node, Wire q, Wire k) {
  const Wire mask = node.input(3);
  const Wire bias =
      mask.dtype() == DType::Bool ? bias_from(mask, q, blocked) : mask.cast(q.dtype());
  if (bias.rank() == 0 || bias.size(-1) == k.size(2) || (node.opset() < 24 && bias.size(-1) == 1)) {
    return bias;
  }
  ir::Pad pad{ir::PadMode::Constant, Dims(bias.rank(), 0), Dims(bias.rank(), 0)};
  pad.after.back() = k.size(2) - bias.size(-1);
  return bias.apply(pad, {q.scalar(blocked)})
      .reshape(joined(bias.sizes(0, bias.rank() - 1), {k.size(2)}));
}

Wire attention_bias(Node& node, Wire q, Wire k) {
  Wire bias = node.has_input(3) ? given_bias(node, q, k) : Wire();
  if (node.flag("is_causal")) {
    const Dim past = node.has_input(4) ? node.input(4).size(2) : 0;
    bias = combine_biases(bias, bias_from(causal_mask(q, k, past), q, blocked));
  }
  if (node.has_input(6)) {
    bias =
        combine_biases(bias, bias_from(q.iota(k.size(2)) < node.input(6).along(0, 4), q, blocked));
  }
  return bias;
}

Outputs attention(Node& node) {
  node.ignore({"softmax_precision"});  // The softmax is always in float32 or better.
  const int shown_stage = resolve_axis(node.integer("qk_matmul_output_mode", 0), 4);
  const auto heads_of = [&](int input, Name count, int past) {
    const Wire x = split_heads(node.input(input), node.integer(count, 0));
    return past > 0 && node.has_input(past) ? concat({node.input(past), x}, 2) : x;
  };
  const Wire q = heads_of(0, "q_num_heads", 0);
  const Wire k = heads_of(1, "kv_num_heads", 4);
  const Wire v = heads_of(2, "kv_num_heads", 5);
  const Wire bias = attention_bias(node, q, k);
  const Wire y = attend(node, q, k, v, bias);
  Wires outputs = {node.input(0).rank() == 3 ? merge_heads(y) : y, k, v};
  if (node.has_output(3)) {
    const AttentionStages stages = attention_stages(node, q, k, bias);
    const std::array shown = {stages.scores, stages.capped, stages.biased,
                              stages.biased.apply(ir::Softmax{3})};
    outputs.push_back(shown[shown_stage].cast(q.dtype()));
  }
  return outputs;
}

Outputs flex_attention(Node& node) {
  const Wire q = node.input(0).of_rank(4);
  const Wire k = node.input(1);
  const Wire v = node.input(2);
  if (!node.has("score_mod") && !node.has("prob_mod")) {
    node.ignore({"softmax_precision"});
    return attend(node, q, k, v, {});
  }
  const auto modified = [&](Name name, Wire x) {
    if (!node.has(name)) {
      return x;
    }
    const GraphDef& graph = node.subgraph(name);
    const Wires results = call_graph(node, node, graph, {x}, values_named(node, graph.captures));
    require_count(results.size(), 1, "output from the modifier");
    return results.front().reshape(x.shape());
  };
  const Wire scores = attention_stages(node, q, k, {}).scores;
  const Wire typed = scores.cast(node.element_type("softmax_precision", scores.dtype()));
  return mix_values(modified("prob_mod", modified("score_mod", typed).apply(ir::Softmax{3})), v);
}

Outputs rotary_embedding(Node& node) {
  const Wire input = node.input(0);
  const auto angles = [&](int i) {
    return node.has_input(3) ? node.input(i).gather(0, node.input(3)) : node.input(i);
  };
  const Wire x = split_heads(input, node.integer("num_heads", 0));
  const Wire cosines = angles(1);
  const std::int64_t turning = node.integer("rotary_embedding_dim", 0);
  node.require_equal(2 * cosines.size(-1), turning != 0 ? turning : x.size(3),
                     "twice the last axis of the caches");
  const Wire y = rotate(x, cosines, angles(2), node.flag("interleaved"));
  return input.rank() == 3 ? merge_heads(y) : y;
}

constexpr OpEntry attention_table[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
    {"FlexAttention", flex_attention, "ai.onnx.preview"},
};

}  // namespace

const OpTable attention_ops = attention_table;

}  // namespace offramp::onnx
