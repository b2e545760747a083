#pragma once

#include <optional>

#include "ir/ops/conv.hpp"

namespace offramp::ir {

/// A MatMul or a Conv of 8-bit integers less their zero points, summed in Int32. It keeps the
/// weights from being widened by constant folding.
///
/// Inputs: the data, the weights and an optional zero point for each. The data's has rank 0; that
/// of the weights has rank 0 or an element for each output channel. A MatMul's weights are a
/// matrix, or else have the data's leading axes and a zero point of rank 0.
struct IntegerProduct {
  static constexpr std::string_view name = "IntegerProduct";
  /// None for a MatMul.
  std::optional<Conv> conv = {};

  /// The axis of the weights along which the output channels lie.
  int output_axis() const { return conv ? 0 : 1; }
  /// The same product without zero points, for operands of any one type.
  Op plain() const;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

}  // namespace offramp::ir
