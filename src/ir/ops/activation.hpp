#pragma once

#include "ir/op.hpp"
#include "ir/scalar_expr.hpp"

namespace offramp::ir {

enum class ActivationKind : std::uint8_t {
  Relu,
  Clip,             ///< To [alpha, beta]; either may be infinite.
  LeakyRelu,        ///< x < 0 ? alpha * x : x
  ThresholdedRelu,  ///< x > alpha ? x : 0
  Elu,              ///< x < 0 ? alpha * (exp(x) - 1) : x
  Selu,             ///< beta * Elu
  Celu,             ///< x < 0 ? alpha * (exp(x / alpha) - 1) : x
  HardSigmoid,      ///< alpha * x + beta, clipped to [0, 1]
  HardSwish,        ///< x * clip(x / 6 + 1/2, 0, 1)
  Silu,             ///< x * sigmoid(x)
  Mish,             ///< x * tanh(softplus(x))
  Softsign,         ///< x / (1 + |x|)
  Gelu,             ///< The exact form, with erf.
  GeluTanh,
};

std::string_view to_string(ActivationKind kind);

/// A named function of one input, kept whole for the devices that have it built in.
struct Activation {
  static constexpr std::string_view name = "Activation";
  ActivationKind kind;
  double alpha = 0;
  double beta = 0;

  /// The one definition, from which `evaluate`, `expand` and every generated kernel follow.
  ScalarExpr expr(DType dtype) const;

  void fields(Fields& fields) const { fields("kind", kind)("alpha", alpha)("beta", beta); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
};

}  // namespace offramp::ir
