#pragma once

#include <limits>

#include "formats/onnx/node.hpp"

// What the attention ops of every domain share.

namespace offramp::onnx {

/// The bias of a position that attention must not see.
constexpr double blocked = -std::numeric_limits<double>::infinity();

/// Each is [B, H, S, D].
struct Heads {
  Wire q;
  Wire k;
  Wire v;
};

/// [B, S, H * D] to [B, H, S, D], and back. A tensor of rank 4 is split already.
Wire split_heads(Wire x, const Dim& heads);
Wire merge_heads(Wire x);
/// Splits by the node's `num_heads` and `kv_num_heads`. Without `k` and `v`, `q` holds all three.
Heads grouped_heads(const Node& node, Wire q, Wire k, Wire v);

/// The `scale` attribute, or else one over the root of the size of a head of `q`.
double attention_scale(const Node& node, Wire q);

/// A bias of `like`'s dtype: zero where `allowed`, and `blocked` elsewhere.
Wire bias_from(Wire allowed, Wire like, double blocked);
/// [Sq, Sk]: whether each key is no later than each query, when the first query is key `offset`.
Wire causal_mask(Wire q, Wire k, const Dim& offset);
/// `a + b`, where either may be absent.
Wire combine_biases(Wire a, Wire b);

/// The stages of attention, for ops that change or return them. `bias` may be absent.
struct AttentionStages {
  Wire scores;
  Wire capped;
  Wire biased;
};

AttentionStages attention_stages(const Node& node, Wire q, Wire k, Wire bias);
/// The values, mixed by [B, H, Sq, Sk] weights.
Wire mix_values(Wire weights, Wire v);
/// Attention with the node's `scale` and `softcap`; one core op unless the scores are capped.
Wire attend(const Node& node, Wire q, Wire k, Wire v, Wire bias);

/// Rotates the leading elements of each head of x [B, H, S, D] by angles [B, S, pairs].
Wire rotate(Wire x, Wire cosines, Wire sines, bool interleaved);

}  // namespace offramp::onnx
