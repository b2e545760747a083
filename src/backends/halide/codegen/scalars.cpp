#include <cmath>

#include "backends/halide/codegen/algorithm.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/loop_ir/dialect.hpp"

namespace offramp::halide {
namespace {

using Halide::Expr;
using Halide::Type;
using Halide::Internal::make_const;
using ir::BinaryKind;
using ir::UnaryKind;

Type arithmetic_type(DType dtype) {
  if (dtype == gpu::index_type) {
    return Halide::Int(32);
  }
  if (dtype == DType::Bool) {
    return Halide::Bool();
  }
  const int bits = bit_width(gpu::arithmetic_type(dtype));
  return is_float(dtype)            ? Halide::Float(bits)
         : is_signed_integer(dtype) ? Halide::Int(bits)
                                    : Halide::UInt(bits);
}

Expr like(const Expr& x, double value) {
  return make_const(x.type(), value);
}

Expr bits_of(const Expr& x) {
  return Halide::reinterpret(Halide::UInt(x.type().bits()), x);
}

Expr word(std::uint32_t value) {
  return Expr(value);
}

/// Goes by the bits, which no optimiser may assume anything about.
Expr has_nan_bits(const Expr& x) {
  const Expr magnitude = bits_of(x) << 1;
  return magnitude > (x.type().bits() == 32 ? word(0xff000000) : Expr(std::uint64_t{0xffe} << 52));
}

Expr half_to_float(const Expr& half) {
  const Expr bits = Halide::cast<std::uint32_t>(half);
  const Expr magnitude = bits & word(0x7fff);
  const Expr subnormal = bits_of(Halide::cast<float>(magnitude) * 0x1p-24F);
  const Expr normal =
      (magnitude << 13) + select(magnitude >= word(0x7c00), word(224 << 23), word(112 << 23));
  return Halide::reinterpret<float>(select(magnitude < word(0x400), subnormal, normal) |
                                    ((bits >> 15) << 31));
}

Expr float_to_half(const Expr& x) {
  const Expr magnitude = bits_of(x) & word(0x7fffffff);
  // Adding a half leaves a subnormal's bits, rounded, at the low end.
  const Expr subnormal = bits_of(Halide::reinterpret<float>(magnitude) + 0.5F) - word(0x3f000000);
  const Expr normal =
      (magnitude - word(112 << 23) + word(0xfff) + ((magnitude >> 13) & word(1))) >> 13;
  const Expr rounded = select(has_nan_bits(x), word(0x7e00), magnitude < word(113 << 23), subnormal,
                              min(normal, word(0x7c00)));
  return Halide::cast<std::uint16_t>(rounded | ((bits_of(x) >> 31) << 15));
}

Expr float_to_bfloat(const Expr& x) {
  const Expr rounded = (bits_of(x) + word(0x7fff) + ((bits_of(x) >> 16) & word(1))) >> 16;
  return Halide::cast<std::uint16_t>(select(has_nan_bits(x), word(0x7fc0), rounded));
}

/// Saturates, and turns NaN into zero.
Expr truncated(const Type& to, const Expr& x) {
  const double limit = std::ldexp(1, to.bits() - (to.is_int() ? 1 : 0));
  return select(has_nan_bits(x), make_const(to, 0), x >= like(x, limit), to.max(),
                x <= like(x, to.is_int() ? -limit : 0), to.min(), Halide::cast(to, x));
}

/// Halide assumes that signed integers do not overflow, so they are computed unsigned, and wrap.
Expr wrapping(BinaryKind kind, const Expr& a, const Expr& b) {
  const Expr x = a.type().is_int() ? bits_of(a) : a;
  const Expr y = a.type().is_int() ? bits_of(b) : b;
  const Expr result = kind == BinaryKind::Add ? x + y : kind == BinaryKind::Sub ? x - y : x * y;
  return a.type().is_int() ? Halide::reinterpret(a.type(), result) : result;
}

Expr integer_quotient(const Expr& a, const Expr& b) {
  if (!a.type().is_int()) {
    return a / b;
  }
  const Expr magnitude = Halide::reinterpret(a.type(), abs(a) / abs(b));
  return select((a < 0) != (b < 0), wrapping(BinaryKind::Sub, like(a, 0), magnitude), magnitude);
}

/// Squares and multiplies. Each square is named, or the expression would double in size each time.
Expr integer_power(const Expr& base, const Expr& exponent) {
  namespace internal = Halide::Internal;
  const Type type = Halide::UInt(base.type().bits());
  const std::string name = internal::unique_name('p');
  const auto square = [&](int bit) {
    return internal::Variable::make(type, name + "_" + std::to_string(bit));
  };
  Expr power = make_const(type, 1);
  for (int bit = 0; bit < type.bits(); ++bit) {
    power = power * select(((bits_of(exponent) >> bit) & 1) != 0, square(bit), make_const(type, 1));
  }
  for (int bit = type.bits() - 1; bit >= 0; --bit) {
    power =
        internal::Let::make(name + "_" + std::to_string(bit),
                            bit == 0 ? bits_of(base) : square(bit - 1) * square(bit - 1), power);
  }
  power = Halide::reinterpret(base.type(), power);
  return base.type().is_int() ? select(exponent < 0 && abs(base) != 1, like(base, 0), power)
                              : power;
}

Expr shifted(BinaryKind kind, const Expr& a, const Expr& b) {
  const Expr count = min(bits_of(b), a.type().bits() - 1);
  const Expr shifts_out = bits_of(b) >= a.type().bits();
  if (kind == BinaryKind::ShiftLeft) {
    return select(shifts_out, like(a, 0), Halide::reinterpret(a.type(), bits_of(a) << count));
  }
  return a.type().is_int() ? a >> count : select(shifts_out, like(a, 0), a >> count);
}

Expr logical(BinaryKind kind, const Expr& a, const Expr& b) {
  switch (kind) {
    case BinaryKind::And:
    case BinaryKind::Mul:
    case BinaryKind::Min: return a && b;
    case BinaryKind::Or:
    case BinaryKind::Add:
    case BinaryKind::Max: return a || b;
    case BinaryKind::Equal: return a == b;
    case BinaryKind::Less: return !a && b;
    case BinaryKind::LessEqual: return !a || b;
    default: return a != b;
  }
}

}  // namespace

Type Scalars::stored_type(DType dtype) {
  const bool is_converted = dtype == DType::Bool || gpu::arithmetic_type(dtype) != dtype;
  return is_converted ? Halide::UInt(8 * static_cast<int>(element_size(dtype)))
                      : arithmetic_type(dtype);
}

Expr Scalars::from_memory(DType dtype, const Expr& stored) {
  switch (dtype) {
    case DType::Bool: return stored != 0;
    case DType::Float16: return half_to_float(stored);
    case DType::BFloat16:
      return Halide::reinterpret<float>(Halide::cast<std::uint32_t>(stored) << 16);
    default: return stored;
  }
}

Expr Scalars::to_memory(DType dtype, const Expr& value) {
  switch (dtype) {
    case DType::Float16: return float_to_half(value);
    case DType::BFloat16: return float_to_bfloat(value);
    default: return Halide::cast(stored_type(dtype), value);
  }
}

Expr Scalars::constant(double value, DType dtype) {
  const Type type = arithmetic_type(dtype);
  if (type.is_bool()) {
    return Halide::Internal::make_bool(value > 0);
  }
  if (type.is_float() || dtype == gpu::index_type) {
    return make_const(type, value);
  }
  const std::uint64_t bits = gpu::saturated_bits(value, dtype);
  return type.is_int() ? make_const(type, static_cast<std::int64_t>(bits)) : make_const(type, bits);
}

Expr Scalars::cast(DType to, const Expr& x) {
  const Type type = arithmetic_type(to);
  if (type.is_bool()) {
    return x.type().is_float() ? (bits_of(x) << 1) != 0 : x != like(x, 0);
  }
  if (type.is_float()) {
    return from_memory(to, to_memory(to, Halide::cast(type, x)));
  }
  if (x.type().is_float()) {
    return truncated(type, x);
  }
  return type.is_int() && type.bits() <= x.type().bits()
             ? Halide::reinterpret(type, Halide::cast(Halide::UInt(type.bits()), x))
             : Halide::cast(type, x);
}

Expr Scalars::call(const std::string& name, const std::vector<Expr>& arguments) const {
  const Type type = arguments.front().type();
  return Halide::Internal::Call::make(type, is_gpu_ || type.bits() == 64 ? name : name + "f",
                                      arguments, Halide::Internal::Call::PureExtern);
}

/// Halide's own exp and erf vectorise, but expect finite arguments.
Expr Scalars::real_function(UnaryKind kind, const Expr& x) const {
  const bool vectorises = !is_gpu_ && x.type().bits() == 32;
  const auto exponential = [&](const Expr& y) { return real_function(UnaryKind::Exp, y); };
  switch (kind) {
    case UnaryKind::Sqrt: return sqrt(x);
    case UnaryKind::Reciprocal: return like(x, 1) / x;
    case UnaryKind::Sigmoid:
      return like(x, 1) / (like(x, 1) + exponential(unary(UnaryKind::Neg, x)));
    case UnaryKind::Softplus:
      return select(x > 0, x, like(x, 0)) +
             call("log1p", {exponential(unary(UnaryKind::Neg, abs(x)))});
    case UnaryKind::Exp:
      return vectorises ? select(has_nan_bits(x), x, exp(clamp(x, -104.0F, 89.0F)))
                        : call("exp", {x});
    case UnaryKind::Erf:
      return vectorises ? select(has_nan_bits(x), x, erf(clamp(x, -5.0F, 5.0F))) : call("erf", {x});
    default: return call(gpu::lower_case(to_string(kind)), {x});
  }
}

Expr Scalars::unary(UnaryKind kind, const Expr& x) const {
  const bool is_real = x.type().is_float();
  switch (kind) {
    case UnaryKind::Not: return x.type().is_bool() ? !x : ~x;
    case UnaryKind::IsNan: return is_real ? has_nan_bits(x) : Halide::Internal::const_false();
    case UnaryKind::Neg:
      return is_real ? x * like(x, -1) : wrapping(BinaryKind::Sub, like(x, 0), x);
    case UnaryKind::Abs: return x.type().is_uint() ? x : Halide::cast(x.type(), abs(x));
    case UnaryKind::Sign:
      return select(x > 0, like(x, 1), x.type().is_uint() ? x : select(x < 0, like(x, -1), x));
    case UnaryKind::Floor: return is_real ? floor(x) : x;
    case UnaryKind::Ceil: return is_real ? ceil(x) : x;
    case UnaryKind::Round: return !is_real ? x : is_gpu_ ? call("rint", {x}) : round(x);
    default:
      return is_real ? real_function(kind, x)
                     : truncated(x.type(), real_function(kind, Halide::cast<double>(x)));
  }
}

Expr Scalars::binary(BinaryKind kind, const Expr& a, const Expr& b) const {
  if (a.type().is_bool()) {
    return logical(kind, a, b);
  }
  const bool is_real = a.type().is_float();
  switch (kind) {
    case BinaryKind::Add:
    case BinaryKind::Sub:
    case BinaryKind::Mul: return wrapping(kind, a, b);
    case BinaryKind::Div: return is_real ? a / b : integer_quotient(a, b);
    case BinaryKind::Fmod:
      return is_real ? call("fmod", {a, b})
                     : wrapping(BinaryKind::Sub, a,
                                wrapping(BinaryKind::Mul, integer_quotient(a, b), b));
    case BinaryKind::Mod: {
      const Expr rest = binary(BinaryKind::Fmod, a, b);
      return select(rest != 0 && (rest < 0) != (b < 0), rest + b, rest);
    }
    case BinaryKind::Pow:
      return Halide::Internal::is_const(b, 2) ? wrapping(BinaryKind::Mul, a, a)
             : is_real                        ? call("pow", {a, b})
                                              : integer_power(a, b);
    case BinaryKind::Min: return is_real ? select(has_nan_bits(a) || a < b, a, b) : min(a, b);
    case BinaryKind::Max: return is_real ? select(has_nan_bits(a) || a > b, a, b) : max(a, b);
    case BinaryKind::PRelu: return select(a < 0, wrapping(BinaryKind::Mul, a, b), a);
    case BinaryKind::And: return a & b;
    case BinaryKind::Or: return a | b;
    case BinaryKind::Xor: return a ^ b;
    // Halide turns `a <= b` into `!(b < a)`, which a NaN would satisfy.
    case BinaryKind::LessEqual:
      return is_real ? a <= b && !has_nan_bits(a) && !has_nan_bits(b) : a <= b;
    case BinaryKind::Equal: return is_real ? a == b && !has_nan_bits(a) : a == b;
    case BinaryKind::Less: return a < b;
    default: return shifted(kind, a, b);
  }
}

}  // namespace offramp::halide
