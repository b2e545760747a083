#pragma once

#include <string>

#include "ir/op.hpp"

namespace offramp::ir {

/// Throws an InputError when it runs. It stands for a branch that is invalid for the shapes at
/// hand, which is no fault as long as the branch is not taken.
struct Failure {
  static constexpr std::string_view name = "Failure";
  static constexpr Traits traits = {.is_random = true};
  std::string message;
  Types outputs;

  void fields(Fields& fields) const { fields("message", message); }
  Types infer(Inference& /*inference*/) const { return outputs; }
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
