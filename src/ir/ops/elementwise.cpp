#include "ir/ops/elementwise.hpp"

#include <algorithm>

#include "ir/ops/activation.hpp"
#include "ir/ops/arithmetic.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

bool is_logical(DType dtype) {
  return dtype == DType::Bool || is_integer(dtype);
}

bool accepts(BinaryKind kind, DType dtype) {
  const bool number = is_float(dtype) || is_integer(dtype);
  switch (kind) {
    case BinaryKind::And:
    case BinaryKind::Or:
    case BinaryKind::Xor: return is_logical(dtype);
    case BinaryKind::ShiftLeft:
    case BinaryKind::ShiftRight: return is_integer(dtype);
    case BinaryKind::Equal: return number || dtype == DType::Bool || dtype == DType::String;
    case BinaryKind::Min:
    case BinaryKind::Max:
    case BinaryKind::Less:
    case BinaryKind::LessEqual: return number || dtype == DType::Bool;
    default: return number;
  }
}

bool is_convertible(DType dtype) {
  return is_float(dtype) || is_logical(dtype) || dtype == DType::String;
}

bool fits_formula(DType dtype) {
  const bool wide_float = is_float(dtype) && bit_width(dtype) > 8;
  return wide_float || (is_logical(dtype) && is_plain(dtype));
}

}  // namespace

Types Unary::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  if (kind != UnaryKind::Not) {
    require_number(x, "the input");
  } else if (!is_logical(x.dtype)) {
    fail<ModelError>("{} is not defined for {}", kind, x.dtype);
  }
  return {{kind == UnaryKind::IsNan ? DType::Bool : x.dtype, x.shape}};
}

void Unary::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, apply(kind, strided_input(evaluation, 0)));
}

Types Binary::infer(Inference& inference) const {
  const Type& a = inference.input(0);
  const Type& b = inference.input(1);
  require_dtype(b, a.dtype, "the second operand, like the first,");
  if (!accepts(kind, a.dtype)) {
    fail<ModelError>("{} is not defined for {}", kind, a.dtype);
  }
  return {{is_comparison(kind) ? DType::Bool : a.dtype, inference.broadcast(a.shape, b.shape)}};
}

void Binary::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, apply(kind, strided_input(evaluation, 0), strided_input(evaluation, 1),
                                 evaluation.output_shape()));
}

Types Select::infer(Inference& inference) const {
  const Type& condition = inference.input(0);
  const Type& if_true = inference.input(1);
  const Type& if_false = inference.input(2);
  require_dtype(condition, DType::Bool, "the condition");
  require_dtype(if_false, if_true.dtype, "the second choice, like the first,");
  const Dims choices = inference.broadcast(if_true.shape, if_false.shape);
  return {{if_true.dtype, inference.broadcast(condition.shape, choices)}};
}

void Select::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, choose(strided_input(evaluation, 0), strided_input(evaluation, 1),
                                  strided_input(evaluation, 2), evaluation.output_shape()));
}

Types Cast::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  if (!is_convertible(x.dtype) || !is_convertible(to)) {
    fail<ModelError>("{} cannot be cast to {}", x.dtype, to);
  }
  return {{to, x.shape}};
}

void Cast::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, cast(strided_input(evaluation, 0), to, rules));
}

void Elementwise::fields(Fields& fields) const {
  fields("expr", to_string(expr));
}

Types Elementwise::infer(Inference& inference) const {
  for (const ScalarExpr::Step& step : expr.steps()) {
    if (step.kind == ScalarExpr::Step::Kind::Input) {
      require_dtype(inference.input(step.input), step.dtype, "an input of the formula");
    }
  }
  Dims shape;
  for (int i = 0; i < inference.input_count(); ++i) {
    shape = inference.broadcast(shape, inference.input(i).shape);
  }
  return {{expr.dtype(), shape}};
}

void Elementwise::evaluate(Evaluation& evaluation) const {
  std::vector<Tensor> inputs;
  inputs.reserve(evaluation.input_count());
  for (int i = 0; i < evaluation.input_count(); ++i) {
    inputs.push_back(strided_input(evaluation, i));
  }
  evaluation.set_output(0, apply(expr, inputs, evaluation.output_shape()));
}

std::optional<ScalarExpr> scalar_expr_of(const Op& op, const std::vector<DType>& inputs) {
  if (!std::ranges::all_of(inputs, fits_formula)) {
    return std::nullopt;
  }
  if (const auto* activation = op.as<Activation>()) {
    return activation->expr(inputs[0]);
  }
  if (const auto* elementwise = op.as<Elementwise>()) {
    return elementwise->expr;
  }
  constexpr std::size_t most_operands = 3;
  if (inputs.size() > most_operands) {
    return std::nullopt;
  }
  ScalarExpr expr;
  std::vector<ScalarExpr::Ref> operands;
  operands.reserve(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    operands.push_back(expr.input(i, inputs[i]));
  }
  if (const auto* unary = op.as<Unary>()) {
    expr.unary(unary->kind, operands[0]);
  } else if (const auto* binary = op.as<Binary>()) {
    expr.binary(binary->kind, operands[0], operands[1]);
  } else if (op.is<Select>()) {
    expr.select(operands[0], operands[1], operands[2]);
  } else if (op.is<Cast>() && fits_formula(op.as<Cast>()->to)) {
    expr.cast(operands[0], op.as<Cast>()->to);
  } else {
    return std::nullopt;
  }
  return expr;
}

}  // namespace offramp::ir
