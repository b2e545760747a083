#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// softmax(scale * Q K^T + mask) V, giving [B, H, Sq, Dv].
///
/// Inputs: Q [B, H, Sq, D], K [B, Hkv, Sk, D], V [B, Hkv, Sk, Dv], and an optional additive mask of
/// rank 4 that broadcasts to [B, H, Sq, Sk]. Query head `h` uses key head `h / (H / Hkv)`.
/// A mask may hold -inf or the lowest float.
struct Attention {
  static constexpr std::string_view name = "Attention";
  double scale;
  /// Whether a query whose scores are all -inf gives zeros rather than NaN.
  bool zero_masked_rows = false;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

/// Repeats each head of K or V so that there is one for each of `heads` query heads.
ValueId repeat_heads(Builder& builder, ValueId x, const Dim& heads);
/// The softmax of [B, H, Sq, Sk] scores.
ValueId attention_weights(Builder& builder, ValueId scores, bool zero_masked_rows);

}  // namespace offramp::ir
