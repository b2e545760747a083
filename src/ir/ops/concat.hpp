#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

struct Concat {
  static constexpr std::string_view name = "Concat";
  static constexpr Traits traits = {.only_moves_data = true};
  int axis;

  void fields(Fields& fields) const { fields("axis", axis); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
