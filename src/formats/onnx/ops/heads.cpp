#include "formats/onnx/ops/heads.hpp"

#include <cmath>

#include "ir/ops/attention.hpp"
#include "ir/ops/rotary.hpp"

namespace offramp::onnx {
namespace {

Wire for_each_head(Wire x, const Dim& heads) {
  return {x.builder(), ir::repeat_heads(x.builder(), x.of_rank(4).id(), heads)};
}

}  // namespace

Wire split_heads(Wire x, const Dim& heads) {
  if (x.rank() == 4) {
    return x;
  }
  x.builder().require_at_least(heads, 1, "the number of heads");
  return x.of_rank(3)
      .reshape({x.size(0), x.size(1), heads, floor_div(x.size(2), heads)})
      .transpose({0, 2, 1, 3});
}

Wire merge_heads(Wire x) {
  return x.transpose({0, 2, 1, 3}).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Heads grouped_heads(const Node& node, Wire q, Wire k, Wire v) {
  const Dim query_heads = node.integer("num_heads");
  const Dim key_heads = node.integer("kv_num_heads");
  if (k || v) {
    return {split_heads(q, query_heads), split_heads(k, key_heads), split_heads(v, key_heads)};
  }
  const Wire all = split_heads(q, query_heads + (2 * key_heads));
  return {all.narrow(1, 0, query_heads), all.narrow(1, query_heads, key_heads),
          all.narrow(1, query_heads + key_heads, key_heads)};
}

double attention_scale(const Node& node, Wire q) {
  const double given = node.real("scale", 0);
  return given != 0 ? given : 1 / std::sqrt(static_cast<double>(Node::fixed(q.size(-1))));
}

Wire bias_from(Wire allowed, Wire like, double blocked) {
  return where(allowed, like.scalar(0), like.scalar(blocked));
}

Wire causal_mask(Wire q, Wire k, const Dim& offset) {
  const Wire keys = q.iota(k.size(2));
  return keys <= q.iota(q.size(2)).unsqueeze(1) + keys.scalar_of(offset);
}

Wire combine_biases(Wire a, Wire b) {
  return a ? plus_optional(a, b) : b;
}

AttentionStages attention_stages(const Node& node, Wire q, Wire k, Wire bias) {
  const Wire keys = for_each_head(k.widened(), q.size(1)).transposed();
  const Wire scores = matmul(q.widened() * attention_scale(node, q), keys);
  const double cap = node.real("softcap", 0);
  const Wire capped = cap > 0 ? (scores * (1 / cap)).apply(UnaryKind::Tanh) * cap : scores;
  return {scores, capped, bias ? capped + bias.cast(scores.dtype()) : capped};
}

Wire mix_values(Wire weights, Wire v) {
  return matmul(weights, for_each_head(v.cast(weights.dtype()), weights.size(1))).cast(v.dtype());
}

Wire attend(const Node& node, Wire q, Wire k, Wire v, Wire bias) {
  if (node.real("softcap", 0) > 0) {
    const Wire scores = attention_stages(node, q, k, bias).biased.of_rank(4);
    return mix_values(
        {q.builder(), ir::attention_weights(q.builder(), scores.id(), ir::ZeroRows::Masked)}, v);
  }
  while (bias && bias.rank() < 4) {
    bias = bias.unsqueeze(0);
  }
  const ir::ZeroRows zero_rows = bias ? ir::ZeroRows::Masked : ir::ZeroRows::None;
  return q.apply(ir::Attention{attention_scale(node, q), zero_rows}, {k, v.cast(q.dtype()), bias});
}

Wire rotate(Wire x, Wire cosines, Wire sines, bool interleaved) {
  return x.apply(ir::Rotary{interleaved}, {cosines.of_rank(3), sines.of_rank(3)});
}

}  // namespace offramp::onnx
