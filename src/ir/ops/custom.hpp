#pragma once

#include <memory>

#include "ir/op.hpp"
#include "offramp/custom_op.hpp"

namespace offramp::ir {

/// A node that the user's own functions describe and compute.
struct Custom {
  static constexpr std::string_view name = "Custom";
  /// Nothing says that the function is pure.
  static constexpr Traits traits = {.is_random = true};
  std::shared_ptr<const CustomOp> definition;
  Attributes attributes;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
