#pragma once

#include "ir/op.hpp"

// Statistics are taken in at least float32, whatever the input's type.

namespace offramp::ir {

/// Layer or RMS normalisation over the axes from `first_axis` on.
/// Inputs: x, then an optional scale and an optional bias of x's dtype that broadcast to x.
struct Norm {
  static constexpr std::string_view name = "Norm";
  int first_axis;
  double epsilon;
  /// False for RMS normalisation.
  bool subtract_mean = true;

  void fields(Fields& fields) const {
    fields("first_axis", first_axis)("epsilon", epsilon)("subtract_mean", subtract_mean);
  }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
};

/// Normalises each sample over each group of channels and all later axes. Instance normalisation
/// has one group per channel. Inputs: x [N, C, ...], scale [C], bias [C].
struct GroupNorm {
  static constexpr std::string_view name = "GroupNorm";
  Dim groups;
  double epsilon;

  void fields(Fields& fields) const { fields("groups", groups)("epsilon", epsilon); }
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
};

}  // namespace offramp::ir
