#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// [..., M, K] times [..., K, N]. Both ranks are at least 2 and may differ; leading axes broadcast.
/// A transposed operand is a Transpose before it, and a bias is an Add after it.
struct MatMul {
  static constexpr std::string_view name = "MatMul";
  static constexpr Traits traits = {.multiplies_matrices = true};
  /// Whether the model lets a kernel for weights in blocks round each block of a row of the left
  /// operand to 8 bits, as `accuracy_level=4` does.
  bool allows_int8 = false;

  void fields(Fields& fields) const { fields("allows_int8", allows_int8); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

}  // namespace offramp::ir
