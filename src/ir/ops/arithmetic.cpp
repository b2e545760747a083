#include "ir/ops/arithmetic.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

double sign_of(double x) {
  if (x == 0 || std::isnan(x)) {
    return x;
  }
  return x > 0 ? 1 : -1;
}

std::int64_t negate(std::int64_t x) {
  return static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(x));
}

std::int64_t divide(BinaryKind kind, std::int64_t a, std::int64_t b, DType dtype) {
  if (b == 0) {
    fail<InputError>("integer division by zero");
  }
  if (dtype == DType::UInt64) {
    const auto dividend = static_cast<std::uint64_t>(a);
    const auto divisor = static_cast<std::uint64_t>(b);
    return static_cast<std::int64_t>(kind == BinaryKind::Div ? dividend / divisor
                                                             : dividend % divisor);
  }
  // The processor traps on the lowest integer over -1.
  if (b == -1) {
    return kind == BinaryKind::Div ? negate(a) : 0;
  }
  if (kind == BinaryKind::Div) {
    return a / b;
  }
  const std::int64_t rest = a % b;
  return kind == BinaryKind::Mod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

std::int64_t power(std::int64_t base, std::int64_t exponent, DType dtype) {
  if (exponent < 0 && dtype != DType::UInt64 && base != 1 && base != -1) {
    return 0;
  }
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1) {
    result *= (bits & 1) != 0 ? square : 1;
    square *= square;
  }
  return static_cast<std::int64_t>(result);
}

std::int64_t shift(BinaryKind kind, std::int64_t value, std::uint64_t amount, DType dtype) {
  if (kind == BinaryKind::ShiftRight && is_signed_integer(dtype)) {
    return value >> std::min<std::uint64_t>(amount, 63);
  }
  if (amount >= 64) {
    return 0;
  }
  const auto bits = static_cast<std::uint64_t>(value);
  return static_cast<std::int64_t>(kind == BinaryKind::ShiftLeft ? bits << amount : bits >> amount);
}

double floored_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Tensor equal_strings(const Tensor& a, const Tensor& b) {
  const auto left = a.data<std::string>();
  const auto right = b.data<std::string>();
  Tensor result(DType::Bool, a.shape());
  std::transform(left.begin(), left.end(), right.begin(), result.data<bool>().begin(),
                 [](const std::string& x, const std::string& y) { return x == y; });
  return result;
}

Tensor apply_step(const ScalarExpr::Step& step, std::span<const Tensor> earlier,
                  std::span<const Tensor> inputs, const Shape& shape) {
  using Kind = ScalarExpr::Step::Kind;
  const auto operand = [&](int i) -> const Tensor& { return earlier[step.operands[i]]; };
  switch (step.kind) {
    case Kind::Input: return inputs[step.input];
    case Kind::Constant: return from_doubles(step.dtype, {}, {&step.constant, 1});
    case Kind::Unary: return apply(step.unary, operand(0));
    case Kind::Binary: return apply(step.binary, operand(0), operand(1), shape);
    case Kind::Select: return choose(operand(0), operand(1), operand(2), shape);
    case Kind::Cast: break;
  }
  return cast(operand(0), step.dtype);
}

}  // namespace

double apply(UnaryKind kind, double x) {
  switch (kind) {
    case UnaryKind::Abs: return std::abs(x);
    case UnaryKind::Neg: return -x;
    case UnaryKind::Sign: return sign_of(x);
    case UnaryKind::Floor: return std::floor(x);
    case UnaryKind::Ceil: return std::ceil(x);
    case UnaryKind::Round: return std::nearbyint(x);
    case UnaryKind::Sqrt: return std::sqrt(x);
    case UnaryKind::Reciprocal: return 1 / x;
    case UnaryKind::Exp: return std::exp(x);
    case UnaryKind::Log: return std::log(x);
    case UnaryKind::Erf: return std::erf(x);
    case UnaryKind::Sigmoid: return 1 / (1 + std::exp(-x));
    case UnaryKind::Softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case UnaryKind::Sin: return std::sin(x);
    case UnaryKind::Cos: return std::cos(x);
    case UnaryKind::Tan: return std::tan(x);
    case UnaryKind::Asin: return std::asin(x);
    case UnaryKind::Acos: return std::acos(x);
    case UnaryKind::Atan: return std::atan(x);
    case UnaryKind::Sinh: return std::sinh(x);
    case UnaryKind::Cosh: return std::cosh(x);
    case UnaryKind::Tanh: return std::tanh(x);
    case UnaryKind::Asinh: return std::asinh(x);
    case UnaryKind::Acosh: return std::acosh(x);
    case UnaryKind::Atanh: return std::atanh(x);
    case UnaryKind::IsNan: return std::isnan(x) ? 1 : 0;
    case UnaryKind::Not: break;
  }
  fail<ModelError>("{} is not defined for floats", kind);
}

std::int64_t apply(UnaryKind kind, std::int64_t x, DType dtype) {
  const bool negative = x < 0 && dtype != DType::UInt64;
  switch (kind) {
    case UnaryKind::Abs: return negative ? negate(x) : x;
    case UnaryKind::Neg: return negate(x);
    case UnaryKind::Sign: return negative ? -1 : static_cast<std::int64_t>(x != 0);
    case UnaryKind::Not: return dtype == DType::Bool ? 1 - x : ~x;
    default: return x;
  }
}

double apply(BinaryKind kind, double a, double b) {
  switch (kind) {
    case BinaryKind::Add: return a + b;
    case BinaryKind::Sub: return a - b;
    case BinaryKind::Mul: return a * b;
    case BinaryKind::Div: return a / b;
    case BinaryKind::Mod: return floored_remainder(a, b);
    case BinaryKind::Fmod: return std::fmod(a, b);
    case BinaryKind::Pow: return std::pow(a, b);
    case BinaryKind::Min: return a < b || std::isnan(a) ? a : b;
    case BinaryKind::Max: return a > b || std::isnan(a) ? a : b;
    case BinaryKind::PRelu: return a < 0 ? a * b : a;
    case BinaryKind::Equal: return a == b ? 1 : 0;
    case BinaryKind::Less: return a < b ? 1 : 0;
    case BinaryKind::LessEqual: return a <= b ? 1 : 0;
    default: fail<ModelError>("{} is not defined for floats", kind);
  }
}

std::int64_t apply(BinaryKind kind, std::int64_t a, std::int64_t b, DType dtype) {
  const auto left = static_cast<std::uint64_t>(a);
  const auto right = static_cast<std::uint64_t>(b);
  const bool less = dtype == DType::UInt64 ? left < right : a < b;
  switch (kind) {
    case BinaryKind::Add: return static_cast<std::int64_t>(left + right);
    case BinaryKind::Sub: return static_cast<std::int64_t>(left - right);
    case BinaryKind::Mul: return static_cast<std::int64_t>(left * right);
    case BinaryKind::Div:
    case BinaryKind::Mod:
    case BinaryKind::Fmod: return divide(kind, a, b, dtype);
    case BinaryKind::Pow: return power(a, b, dtype);
    case BinaryKind::Min: return less ? a : b;
    case BinaryKind::Max: return less ? b : a;
    case BinaryKind::PRelu:
      return a < 0 && dtype != DType::UInt64 ? static_cast<std::int64_t>(left * right) : a;
    case BinaryKind::And: return a & b;
    case BinaryKind::Or: return a | b;
    case BinaryKind::Xor: return a ^ b;
    case BinaryKind::ShiftLeft:
    case BinaryKind::ShiftRight: return shift(kind, a, right, dtype);
    case BinaryKind::Equal: return a == b ? 1 : 0;
    case BinaryKind::Less: return less ? 1 : 0;
    case BinaryKind::LessEqual: break;
  }
  return less || a == b ? 1 : 0;
}

Tensor apply(UnaryKind kind, const Tensor& x) {
  if (!is_float(x.dtype()) && is_exact_on_integers(kind)) {
    std::vector<std::int64_t> values = to_ints(x);
    for (std::int64_t& value : values) {
      value = apply(kind, value, x.dtype());
    }
    return from_ints(x.dtype(), x.shape(), values);
  }
  std::vector<double> values = to_doubles(x);
  for (double& value : values) {
    value = apply(kind, value);
  }
  return from_doubles(kind == UnaryKind::IsNan ? DType::Bool : x.dtype(), x.shape(), values);
}

Tensor apply(BinaryKind kind, const Tensor& a, const Tensor& b, const Shape& shape) {
  const Tensor left = broadcast_view(a, shape);
  const Tensor right = broadcast_view(b, shape);
  const DType result = is_comparison(kind) ? DType::Bool : a.dtype();
  if (a.dtype() == DType::String) {
    return equal_strings(left.contiguous(), right.contiguous());
  }
  if (is_float(a.dtype())) {
    std::vector<double> values = to_doubles(left);
    const std::vector<double> others = to_doubles(right);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = apply(kind, values[i], others[i]);
    }
    return from_doubles(result, shape, values);
  }
  std::vector<std::int64_t> values = to_ints(left);
  const std::vector<std::int64_t> others = to_ints(right);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = apply(kind, values[i], others[i], a.dtype());
  }
  return from_ints(result, shape, values);
}

Tensor choose(const Tensor& condition, const Tensor& if_true, const Tensor& if_false,
              const Shape& shape) {
  const std::vector<std::int64_t> flags = to_ints(broadcast_view(condition, shape));
  Tensor result = broadcast_view(if_false, shape).clone();
  const RunCopier copier(broadcast_view(if_true, shape), result);
  for (std::int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] != 0) {
      copier.copy(i, i);
    }
  }
  return result;
}

Tensor apply(const ScalarExpr& expr, std::span<const Tensor> inputs, const Shape& shape) {
  std::vector<Tensor> results;
  results.reserve(expr.steps().size());
  for (const ScalarExpr::Step& step : expr.steps()) {
    results.push_back(apply_step(step, results, inputs, shape));
  }
  return broadcast_view(results.back(), shape).contiguous();
}

}  // namespace offramp::ir
