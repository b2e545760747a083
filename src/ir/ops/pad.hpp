#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

enum class PadMode : std::uint8_t { Constant, Reflect, Edge, Wrap };

std::string_view to_string(PadMode mode);

/// Inputs: the data, and optionally the rank-0 fill value (default zero). The amounts, one per
/// axis, are never negative: cropping is a Slice. Reflect and Wrap repeat as often as needed.
struct Pad {
  static constexpr std::string_view name = "Pad";
  static constexpr Traits traits = {.only_moves_data = true};
  PadMode mode;
  Dims before;
  Dims after;

  void fields(Fields& fields) const { fields("mode", mode)("before", before)("after", after); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
