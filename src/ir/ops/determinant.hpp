#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// The determinant of each square matrix in the last two axes.
struct Det {
  static constexpr std::string_view name = "Det";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
