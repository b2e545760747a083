#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

struct Softmax {
  static constexpr std::string_view name = "Softmax";
  int axis;
  bool log = false;

  void fields(Fields& fields) const { fields("axis", axis)("log", log); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
};

}  // namespace offramp::ir
