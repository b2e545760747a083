#pragma once

#include "ir/op.hpp"

// The scale and the optional zero point have one shape: rank 0 for the whole tensor, rank 1 for one
// per index of `axis`, or the data's rank for one per `block_size` indices of `axis`.

namespace offramp::ir {

/// Inputs: the data, the scale, the zero point. Rounds ties to even and saturates.
struct Quantize {
  static constexpr std::string_view name = "Quantize";
  DType to;
  int axis = 0;
  std::int64_t block_size = 0;
  /// As in `CastRules`.
  bool saturate = true;

  void fields(Fields& fields) const {
    fields("to", to)("axis", axis)("block_size", block_size)("saturate", saturate);
  }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Inputs: the data, the scale, the zero point. Folding leaves it in place on weights, so that a
/// device can still see the integers.
struct Dequantize {
  static constexpr std::string_view name = "Dequantize";
  DType to;
  int axis = 0;
  std::int64_t block_size = 0;

  void fields(Fields& fields) const { fields("to", to)("axis", axis)("block_size", block_size); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
