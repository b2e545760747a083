#include "ir/ops/activation.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/builder.hpp"
#include "ir/ops/arithmetic.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// A step of a formula under construction, so that the definitions below read as mathematics.
struct Term {
  ScalarExpr* expr;
  ScalarExpr::Ref ref;

  Term constant(double value) const {
    return {expr, expr->constant(value, expr->steps()[ref].dtype)};
  }
  Term with(UnaryKind kind) const { return {expr, expr->unary(kind, ref)}; }
  Term with(BinaryKind kind, Term other) const {
    return {expr, expr->binary(kind, ref, other.ref)};
  }

  Term operator*(Term other) const { return with(BinaryKind::Mul, other); }
  Term operator/(Term other) const { return with(BinaryKind::Div, other); }
  Term operator<(Term other) const { return with(BinaryKind::Less, other); }
  Term operator+(double value) const { return with(BinaryKind::Add, constant(value)); }
  Term operator*(double value) const { return value == 1 ? *this : *this * constant(value); }
};

Term where(Term condition, Term if_true, Term if_false) {
  return {condition.expr, condition.expr->select(condition.ref, if_true.ref, if_false.ref)};
}

Term clip(Term x, double low, double high) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Term raised = low == -infinity ? x : x.with(BinaryKind::Max, x.constant(low));
  return high == infinity ? raised : raised.with(BinaryKind::Min, x.constant(high));
}

Term exponential_linear(Term x, double alpha, double rate) {
  const Term negative = x < x.constant(0);
  return where(negative, ((x * rate).with(UnaryKind::Exp) + -1) * alpha, x);
}

Term thresholded(Term x, double threshold) {
  const Term above = x.constant(threshold) < x;
  return where(above, x, x.constant(0));
}

Term gelu_tanh(Term x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Term inner = x * ((x * x * (0.044715 * slope)) + slope);
  return x * ((inner.with(UnaryKind::Tanh) * 0.5) + 0.5);
}

Term define(const Activation& op, Term x) {
  switch (op.kind) {
    case ActivationKind::Relu: return x.with(BinaryKind::Max, x.constant(0));
    case ActivationKind::Clip: return clip(x, op.alpha, op.beta);
    case ActivationKind::LeakyRelu: return x.with(BinaryKind::PRelu, x.constant(op.alpha));
    case ActivationKind::ThresholdedRelu: return thresholded(x, op.alpha);
    case ActivationKind::Elu: return exponential_linear(x, op.alpha, 1);
    case ActivationKind::Selu: return exponential_linear(x, op.alpha, 1) * op.beta;
    case ActivationKind::Celu: return exponential_linear(x, op.alpha, 1 / op.alpha);
    case ActivationKind::HardSigmoid: return clip((x * op.alpha) + op.beta, 0, 1);
    case ActivationKind::HardSwish: return x * clip((x * (1.0 / 6)) + 0.5, 0, 1);
    case ActivationKind::Silu: return x * x.with(UnaryKind::Sigmoid);
    case ActivationKind::Mish: return x * x.with(UnaryKind::Softplus).with(UnaryKind::Tanh);
    case ActivationKind::Softsign: return x / (x.with(UnaryKind::Abs) + 1);
    case ActivationKind::Gelu:
      return x * (((x * (1 / std::numbers::sqrt2)).with(UnaryKind::Erf) * 0.5) + 0.5);
    case ActivationKind::GeluTanh: break;
  }
  return gelu_tanh(x);
}

}  // namespace

std::string_view to_string(ActivationKind kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"Relu", "Clip", "LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "HardSigmoid",
       "HardSwish", "Silu", "Mish", "Softsign", "Gelu", "GeluTanh"});
  return names[static_cast<std::size_t>(kind)];
}

ScalarExpr Activation::expr(DType dtype) const {
  ScalarExpr formula;
  define(*this, {&formula, formula.input(0, dtype)});
  return formula;
}

Types Activation::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  if (kind == ActivationKind::Relu || kind == ActivationKind::Clip) {
    require_number(x, "the input");
  } else {
    require_float(x, "the input");
  }
  return {x};
}

void Activation::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  const Tensor wide = is_float(x.dtype()) ? cast(x, DType::Float64) : x;
  evaluation.set_output(0, cast(apply(expr(wide.dtype()), {&wide, 1}, x.shape()), x.dtype()));
}

ValueIds Activation::expand(Builder& builder, const ValueIds& inputs) const {
  const DType dtype = builder.dtype(inputs[0]);
  const ValueId x = builder.cast(inputs[0], is_float(dtype) ? accumulator_for(dtype) : dtype);
  return {builder.cast(builder.formula(expr(builder.dtype(x)), {x}), dtype)};
}

}  // namespace offramp::ir
