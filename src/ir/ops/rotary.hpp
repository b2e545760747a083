#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// Rotary position embedding: turns pairs of the leading elements of each head.
///
/// Inputs: x [B, H, S, D], and the cosines and the sines, of any float type, which broadcast to
/// [B, S, pairs]. A pair is two neighbours if `interleaved`, and else elements `pairs` apart.
struct Rotary {
  static constexpr std::string_view name = "Rotary";
  static constexpr Traits traits = {.keeps_range = true, .is_layer = true};
  bool interleaved = false;

  void fields(Fields& fields) const { fields("interleaved", interleaved); }
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
};

}  // namespace offramp::ir
