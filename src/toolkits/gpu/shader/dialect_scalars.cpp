#include <bit>
#include <cmath>
#include <limits>

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/shader/denormals.hpp"
#include "toolkits/gpu/shader/dialect.hpp"

// Types and arithmetic.

namespace offramp::shader {
namespace {

using gpu::index_type;
using ir::BinaryKind;
using ir::UnaryKind;

constexpr double infinity = std::numeric_limits<double>::infinity();

bool is_real(DType dtype) {
  return dtype != index_type && is_float(dtype);
}

/// Signed overflow is undefined in OpenCL C, so integers are computed in this type, and wrap.
DType unsigned_word(DType dtype) {
  return bit_width(dtype) == 64 ? DType::UInt64 : DType::UInt32;
}

const char* infix_of(BinaryKind kind, DType dtype) {
  const bool is_logical = dtype == DType::Bool;
  switch (kind) {
    case BinaryKind::Add: return is_logical ? "||" : "+";
    case BinaryKind::Sub: return is_logical ? "!=" : "-";
    case BinaryKind::Mul: return is_logical ? "&&" : "*";
    case BinaryKind::Min: return is_logical ? "&&" : nullptr;
    case BinaryKind::Max: return is_logical ? "||" : nullptr;
    case BinaryKind::And: return is_logical ? "&&" : "&";
    case BinaryKind::Or: return is_logical ? "||" : "|";
    case BinaryKind::Xor: return is_logical ? "!=" : "^";
    case BinaryKind::Equal: return "==";
    case BinaryKind::Less: return "<";
    case BinaryKind::LessEqual: return "<=";
    default: return nullptr;
  }
}

}  // namespace

std::string Dialect::library(const Capabilities& capabilities) {
  return std::string(capabilities.keeps_denormals ? "" : denormal_library) + R"(
#define DEFINE_POWER(name, T)                                   \
  T name(T base, T exponent) {                                  \
    T result = AS(T, 1);                                        \
    for (; exponent != AS(T, 0); exponent >>= 1) {              \
      if ((exponent & AS(T, 1)) != AS(T, 0)) result *= base;    \
      base *= base;                                             \
    }                                                           \
    return result;                                              \
  }
DEFINE_POWER(power32, uint)
DEFINE_POWER(power64, uint64_t)

uint bfloat16_bits(float x) {
  const uint bits = FLOAT_BITS(x);
  return isnan(x) ? 0x7fc0u : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}
uint low_word(uint64_t x) { return AS(uint, x); }
uint high_word(uint64_t x) { return AS(uint, x >> 32); }
uint64_t join_words(uint low, uint high) { return AS(uint64_t, low) | (AS(uint64_t, high) << 32); }
// Mesa 22.3 compares a plainly converted int with a constant wrongly.
uint64_t sign_extended(int x) { return join_words(AS(uint, x), AS(uint, x >> 31)); }

#define COMPONENT(v, i) ((i) == 0 ? v.x : (i) == 1 ? v.y : (i) == 2 ? v.z : v.w)
uint dot_words(uint sum, uvec4 a, uvec4 b) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
float dot_floats(float sum, uvec4 left, uvec4 right) {
  const vec4 a = VEC4_FROM_BITS(left);
  const vec4 b = VEC4_FROM_BITS(right);
  return MULTIPLY_ADD(a.w, b.w, MULTIPLY_ADD(a.z, b.z, MULTIPLY_ADD(a.y, b.y, MULTIPLY_ADD(a.x, b.x, sum))));
}
)";
}

bool Dialect::flushes(DType dtype) const {
  return dtype == DType::Float32 && !capabilities_->keeps_denormals;
}

std::string Dialect::type(DType dtype) const {
  switch (dtype) {
    case DType::Bool: return "bool";
    case index_type:
    case DType::Int8:
    case DType::Int16:
    case DType::Int32: return "int";
    case DType::UInt8:
    case DType::UInt16:
    case DType::UInt32: return "uint";
    case DType::Int64: return "int64_t";
    case DType::UInt64: return "uint64_t";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    default: fail<device::CompileError>("its kernels have no {} type", dtype);
  }
}

std::string Dialect::as(DType dtype, Text x) const {
  return fmt::format("AS({}, {})", type(dtype), x);
}

std::string Dialect::wrapped(DType dtype, Text x) const {
  if (dtype == index_type || bit_width(dtype) >= 32) {
    return as(dtype, x);
  }
  return fmt::format(
      "({} >> {})", as(dtype, fmt::format("{} << {}", as(DType::UInt32, x), 32 - bit_width(dtype))),
      32 - bit_width(dtype));
}

std::string Dialect::constant(double value, DType dtype) const {
  if (dtype == DType::Bool) {
    return value > 0 ? "true" : "false";
  }
  if (dtype == DType::Float32) {
    const auto real = static_cast<float>(value);
    if (flushes(dtype) && std::fpclassify(real) == FP_SUBNORMAL) {
      return denormal_literal(real);
    }
    return std::isfinite(real)
               ? fmt::format("({:.8e}f)", real)
               : fmt::format("FLOAT_FROM_BITS({:#x}u)", std::bit_cast<std::uint32_t>(real));
  }
  if (dtype == DType::Float64) {
    return fmt::format("DOUBLE_FROM_BITS({:#x}ul)", std::bit_cast<std::uint64_t>(value));
  }
  const std::uint64_t bits = gpu::saturated_bits(value, dtype);
  return as(dtype, bit_width(dtype) == 64
                       ? fmt::format("{:#x}ul", bits)
                       : fmt::format("{:#x}u", static_cast<std::uint32_t>(bits)));
}

std::string Dialect::unary(UnaryKind kind, DType dtype, Text x) const {
  if (auto exact = flushes(dtype) ? keeping_denormals(kind, x) : std::nullopt) {
    return *std::move(exact);
  }
  const bool real = is_real(dtype);
  const std::string zero = constant(0, dtype);
  const std::string one = constant(1, dtype);
  switch (kind) {
    case UnaryKind::Not: return dtype == DType::Bool ? "!" + x : wrapped(dtype, "~" + x);
    case UnaryKind::IsNan: return real ? "isnan(" + x + ")" : "false";
    case UnaryKind::Neg: return real ? "-" + x : binary(BinaryKind::Sub, dtype, zero, x);
    case UnaryKind::Abs:
      return real ? "real_fabs(" + x + ")"
                  : fmt::format("{0} < {1} ? {2} : {0}", x, zero, unary(UnaryKind::Neg, dtype, x));
    case UnaryKind::Sign:
      return fmt::format("{0} > {1} ? {2} : {0} < {1} ? {3} : {0}", x, zero, one,
                         constant(-1, dtype));
    case UnaryKind::Floor: return real ? "floor(" + x + ")" : x;
    case UnaryKind::Ceil: return real ? "ceil(" + x + ")" : x;
    case UnaryKind::Round: return real ? "real_rint(" + x + ")" : x;
    default: break;
  }
  if (!real) {
    const std::string result = unary(kind, DType::Float64, as(DType::Float64, x));
    return truncated(DType::Float64, dtype, "(" + result + ")");
  }
  switch (kind) {
    case UnaryKind::Sqrt: return "sqrt(" + x + ")";
    case UnaryKind::Reciprocal: return fmt::format("divide({}, {})", one, x);
    case UnaryKind::Sigmoid: return fmt::format("{0} / ({0} + real_exp(-{1}))", one, x);
    case UnaryKind::Softplus:
      return fmt::format("({0} > {1} ? {0} : {1}) + real_log1p(real_exp(-real_fabs({0})))", x,
                         zero);
    default: return fmt::format("real_{}({})", gpu::lower_case(to_string(kind)), x);
  }
}

std::string Dialect::binary(BinaryKind kind, DType dtype, Text a, Text b) const {
  if (auto exact = flushes(dtype) ? keeping_denormals(kind, a, b) : std::nullopt) {
    return *std::move(exact);
  }
  const char* infix = infix_of(kind, dtype);
  if (dtype == DType::Bool && (kind == BinaryKind::Less || kind == BinaryKind::LessEqual)) {
    return binary(kind, index_type, as(index_type, a), as(index_type, b));
  }
  const bool may_overflow =
      dtype != index_type && is_integer(dtype) &&
      (kind == BinaryKind::Add || kind == BinaryKind::Sub || kind == BinaryKind::Mul);
  if (may_overflow) {
    const DType word = unsigned_word(dtype);
    return wrapped(dtype, fmt::format("{} {} {}", as(word, a), infix, as(word, b)));
  }
  if (infix != nullptr) {
    return fmt::format("{} {} {}", a, infix, b);
  }
  if (kind == BinaryKind::Min || kind == BinaryKind::Max) {
    return fmt::format("{0} {2} {1}{3} ? {0} : {1}", a, b, kind == BinaryKind::Min ? "<" : ">",
                       is_real(dtype) ? " || isnan(" + a + ")" : "");
  }
  const std::string zero = constant(0, dtype);
  if (kind == BinaryKind::PRelu) {
    return fmt::format("{0} < {1} ? {2} : {0}", a, zero, binary(BinaryKind::Mul, dtype, a, b));
  }
  if (kind == BinaryKind::Mod) {
    const std::string rest = "(" + binary(BinaryKind::Fmod, dtype, a, b) + ")";
    return fmt::format("{0} != {1} && ({0} < {1}) != ({2} < {1}) ? {0} + {2} : {0}", rest, zero, b);
  }
  return is_real(dtype) ? real_binary(kind, dtype, a, b) : integer_binary(kind, dtype, a, b);
}

std::string Dialect::real_binary(BinaryKind kind, DType dtype, Text a, Text b) const {
  switch (kind) {
    case BinaryKind::Div: return fmt::format("divide({}, {})", a, b);
    case BinaryKind::Fmod: return fmt::format("real_fmod({}, {})", a, b);
    case BinaryKind::Pow:
      return fmt::format("{1} == {2} ? {0} * {0} : real_pow({0}, {1})", a, b, constant(2, dtype));
    default: fail<device::CompileError>("it has no {} of {}", to_string(kind), dtype);
  }
}

std::string Dialect::integer_binary(BinaryKind kind, DType dtype, Text a, Text b) const {
  const DType word = unsigned_word(dtype);
  const std::string zero = constant(0, dtype);
  const std::string one = constant(1, dtype);
  const std::string minus_one = constant(-1, dtype);
  const std::string shifts_out =
      fmt::format("{} >= {}", as(word, b), constant(bit_width(dtype), word));
  switch (kind) {
    case BinaryKind::Div:
      // The lowest integer over -1 would trap.
      return is_signed_integer(dtype)
                 ? fmt::format("{1} == {2} ? {3} : {0} / ({1} == {2} ? {4} : {1})", a, b, minus_one,
                               unary(UnaryKind::Neg, dtype, a), one)
                 : a + " / " + b;
    case BinaryKind::Fmod: {
      const std::string quotient = "(" + integer_binary(BinaryKind::Div, dtype, a, b) + ")";
      return binary(BinaryKind::Sub, dtype, a, binary(BinaryKind::Mul, dtype, quotient, b));
    }
    case BinaryKind::Pow:
      return fmt::format(
          "{1} < {2} && {0} != {3} && {0} != {4} ? {2} : {5}", a, b, zero, one, minus_one,
          wrapped(dtype,
                  fmt::format("power{}({}, {})", bit_width(word), as(word, a), as(word, b))));
    case BinaryKind::ShiftLeft:
      return fmt::format("{} ? {} : {}", shifts_out, zero,
                         wrapped(dtype, as(word, a) + " << " + as(DType::UInt32, b)));
    default:
      return fmt::format("{0} ? ({1} < {2} ? {3} : {2}) : {1} >> {4}", shifts_out, a, zero,
                         minus_one, as(DType::UInt32, b));
  }
}

/// Saturates, and turns NaN into zero.
std::string Dialect::truncated(DType from, DType to, Text x) const {
  const double limit = std::ldexp(1, bit_width(to) - (is_signed_integer(to) ? 1 : 0));
  return fmt::format("isnan({0}) ? {1} : {0} >= {2} ? {3} : {0} <= {4} ? {5} : {6}", x,
                     constant(0, to), constant(limit, from), constant(infinity, to),
                     constant(is_signed_integer(to) ? -limit : 0, from), constant(-infinity, to),
                     as(to, x));
}

std::string Dialect::cast(DType from, DType to, Text x) const {
  if (to == DType::Float16 || to == DType::BFloat16) {
    return element(to, pack(to, {as(DType::Float32, x)}), 0);
  }
  if (to == DType::Bool && from == DType::Float32) {
    return fmt::format("FLOAT_BITS({}) << 1 != 0u", x);
  }
  if (to == DType::Bool) {
    return fmt::format("{} != {}", x, from == index_type ? "0" : constant(0, from));
  }
  if (is_real(to)) {
    return as(to, x);
  }
  if (type(from) == "int" && (to == DType::Int64 || to == DType::UInt64)) {
    return as(to, "sign_extended(" + x + ")");
  }
  return is_real(from) ? truncated(from, to == index_type ? DType::Int32 : to, x) : wrapped(to, x);
}

std::string Dialect::multiply_high(Text a, Text b) const {
  return fmt::format("multiply_high({}, {})", a, b);
}

std::string Dialect::raise(gpu::Fault fault, Text found, Text limit) const {
  return fmt::format("RAISE({}, {}, {});", static_cast<int>(fault), as(DType::Int64, found),
                     as(DType::Int64, limit));
}

}  // namespace offramp::shader
