#pragma once

#include <cstdint>

#include "ir/op.hpp"

namespace offramp::ir {

/// Which queries get weights of zero, where the softmax would give them NaN.
enum class ZeroRows : std::uint8_t {
  None,
  /// Those whose scores are all -inf.
  Masked,
  /// Also those with a score that is NaN or +inf.
  NotFinite,
};

std::string_view to_string(ZeroRows rows);

/// softmax((keep ? scale * Q K^T : fill) + mask) V, giving [B, H, Sq, Dv].
///
/// Inputs: Q [B, H, Sq, D], K [B, Hkv, Sk, D], V [B, Hkv, Sk, Dv], an optional `mask` of Q's type,
/// and an optional Bool `keep`. The last two have rank 4 and broadcast to [B, H, Sq, Sk]. A mask
/// may hold -inf or the lowest float, but only `keep` hides a score that is NaN. Query head `h`
/// uses key head `h / (H / Hkv)`.
struct Attention {
  static constexpr std::string_view name = "Attention";
  static constexpr Traits traits = {.multiplies_matrices = true};
  double scale;
  ZeroRows zero_rows = ZeroRows::None;
  double fill = 0;

  void fields(Fields& fields) const {
    fields("scale", scale)("zero_rows", zero_rows)("fill", fill);
  }
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

/// Repeats each head of K or V so that there is one for each of `heads` query heads.
ValueId repeat_heads(Builder& builder, ValueId x, const Dim& heads);
/// The softmax of [B, H, Sq, Sk] scores.
ValueId attention_weights(Builder& builder, ValueId scores, ZeroRows zero_rows);

}  // namespace offramp::ir
