#include "ir/scalar_expr.hpp"

#include "support/format.hpp"

namespace offramp::ir {

using Kind = ScalarExpr::Step::Kind;

std::string_view to_string(UnaryKind kind) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"Abs",  "Neg",  "Sign",    "Floor",    "Ceil",  "Round", "Sqrt",  "Reciprocal", "Exp",
       "Log",  "Erf",  "Sigmoid", "Softplus", "Sin",   "Cos",   "Tan",   "Asin",       "Acos",
       "Atan", "Sinh", "Cosh",    "Tanh",     "Asinh", "Acosh", "Atanh", "Not",        "IsNan"});
  static_assert(names.size() == static_cast<std::size_t>(UnaryKind::IsNan) + 1);
  return names[static_cast<std::size_t>(kind)];
}

std::string_view to_string(BinaryKind kind) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"Add", "Sub", "Mul", "Div", "Mod", "Fmod", "Pow", "Min", "Max", "PRelu", "And", "Or", "Xor",
       "ShiftLeft", "ShiftRight", "Equal", "Less", "LessEqual"});
  static_assert(names.size() == static_cast<std::size_t>(BinaryKind::LessEqual) + 1);
  return names[static_cast<std::size_t>(kind)];
}

bool is_comparison(BinaryKind kind) {
  return kind == BinaryKind::Equal || kind == BinaryKind::Less || kind == BinaryKind::LessEqual;
}

bool is_commutative(BinaryKind kind) {
  using enum BinaryKind;
  return kind == Add || kind == Mul || kind == Min || kind == Max || kind == And || kind == Or ||
         kind == Xor || kind == Equal;
}

ScalarExpr::Ref ScalarExpr::append(Step step) {
  steps_.push_back(step);
  return result();
}

ScalarExpr::Ref ScalarExpr::input(int position, DType dtype) {
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].kind == Kind::Input && steps_[i].input == position) {
      return static_cast<Ref>(i);
    }
  }
  return append({.kind = Kind::Input, .dtype = dtype, .input = position});
}

ScalarExpr::Ref ScalarExpr::constant(double value, DType dtype) {
  return append({.kind = Kind::Constant, .dtype = dtype, .constant = value});
}

ScalarExpr::Ref ScalarExpr::unary(UnaryKind kind, Ref x) {
  const DType dtype = kind == UnaryKind::IsNan ? DType::Bool : steps_[x].dtype;
  return append({.kind = Kind::Unary, .dtype = dtype, .unary = kind, .operands = {x, -1, -1}});
}

ScalarExpr::Ref ScalarExpr::binary(BinaryKind kind, Ref a, Ref b) {
  const DType dtype = is_comparison(kind) ? DType::Bool : steps_[a].dtype;
  return append({.kind = Kind::Binary, .dtype = dtype, .binary = kind, .operands = {a, b, -1}});
}

ScalarExpr::Ref ScalarExpr::select(Ref condition, Ref if_true, Ref if_false) {
  return append({.kind = Kind::Select,
                 .dtype = steps_[if_true].dtype,
                 .operands = {condition, if_true, if_false}});
}

ScalarExpr::Ref ScalarExpr::cast(Ref x, DType to) {
  return append({.kind = Kind::Cast, .dtype = to, .operands = {x, -1, -1}});
}

ScalarExpr::Ref ScalarExpr::splice(const ScalarExpr& other, const std::vector<Ref>& arguments) {
  std::vector<Ref> moved;
  for (Step step : other.steps_) {
    for (Ref& operand : step.operands) {
      operand = operand < 0 ? operand : moved[operand];
    }
    moved.push_back(step.kind == Kind::Input ? arguments[step.input] : append(step));
  }
  return moved.back();
}

std::string to_string(const ScalarExpr& expr) {
  std::vector<std::string> parts;
  for (const ScalarExpr::Step& step : expr.steps()) {
    const auto [a, b, c] = step.operands;
    std::string value;
    switch (step.kind) {
      case Kind::Input: value = fmt::format("in{}", step.input); break;
      case Kind::Constant: value = fmt::format("{}", step.constant); break;
      case Kind::Unary: value = fmt::format("{}(t{})", step.unary, a); break;
      case Kind::Binary: value = fmt::format("{}(t{},t{})", step.binary, a, b); break;
      case Kind::Select: value = fmt::format("Select(t{},t{},t{})", a, b, c); break;
      case Kind::Cast: value = fmt::format("Cast(t{})", a); break;
    }
    parts.push_back(fmt::format("t{}:{}={}", parts.size(), step.dtype, value));
  }
  return join(parts, " ");
}

}  // namespace offramp::ir
