#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// The same bits as elements of another type. If that is narrower, the last axis grows to match.
struct BitCast {
  static constexpr std::string_view name = "BitCast";
  DType to;

  void fields(Fields& fields) const { fields("to", to); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
