#include "toolkits/gpu/shader/denormals.hpp"

#include <bit>
#include <cstdint>

#include "support/format.hpp"

namespace offramp::shader {
namespace {

constexpr std::string_view literal_macro = "DENORMAL";

}  // namespace

const char* const denormal_library = R"(
#define DENORMAL(bits) FLOAT_FROM_BITS(bits)
#define SIGN_BIT 0x80000000u

uint magnitude_bits(float x) { return FLOAT_BITS(x) & ~SIGN_BIT; }
bool is_denormal(float x) { return magnitude_bits(x) - 1u < 0x7fffffu; }
// Integers that are in the order of the floats.
int place_of(float x) {
  return FLOAT_BITS(x) >= SIGN_BIT ? -AS(int, magnitude_bits(x)) : AS(int, magnitude_bits(x));
}
// Times 2^64, and back.
float lifted(float x) {
  return is_denormal(x) ? AS(float, place_of(x)) * FLOAT_FROM_BITS(0x15000000u)
                        : x * FLOAT_FROM_BITS(0x5f800000u);
}
float lowered(float x) {
  const uint steps = AS(uint, real_fabs(x) * FLOAT_FROM_BITS(0x6a000000u));
  return magnitude_bits(x) < 0x20800000u ? FLOAT_FROM_BITS(steps | (FLOAT_BITS(x) & SIGN_BIT))
                                         : x * FLOAT_FROM_BITS(0x1f800000u);
}
float lifted_if(bool condition, float x) { return condition ? lifted(x) : x; }
float normal_like(float x) { return lifted_if(is_denormal(x), x); }

bool exact_less(float a, float b) { return a <= b && place_of(a) < place_of(b); }
bool exact_less_equal(float a, float b) { return a <= b && place_of(a) <= place_of(b); }
bool exact_equal(float a, float b) { return a == b && place_of(a) == place_of(b); }
float exact_sqrt(float x) {
  return sqrt(normal_like(x)) * (is_denormal(x) ? FLOAT_FROM_BITS(0x2f800000u) : 1.0f);
}
float exact_log(float x) { return real_log(normal_like(x)) - (is_denormal(x) ? 44.3614196f : 0.0f); }
float exact_divide(float a, float b) {
  const bool lifts = is_denormal(a) || is_denormal(b);
  return divide(lifted_if(lifts, a), lifted_if(lifts, b));
}
float exact_add(float a, float b) {
  const bool are_small = magnitude_bits(a) < 0x20000000u && magnitude_bits(b) < 0x20000000u;
  return are_small ? lowered(lifted(a) + lifted(b)) : a + b;
}
)";

std::string denormal_literal(float value) {
  return fmt::format("{}({:#x}u)", literal_macro, std::bit_cast<std::uint32_t>(value));
}

std::optional<std::string> keeping_denormals(ir::UnaryKind kind, const std::string& x) {
  using enum ir::UnaryKind;
  switch (kind) {
    case Abs: return fmt::format("FLOAT_FROM_BITS(magnitude_bits({}))", x);
    case Neg: return fmt::format("FLOAT_FROM_BITS(FLOAT_BITS({}) ^ SIGN_BIT)", x);
    case Sign:
      return fmt::format("normal_like({0}) > 0.0f ? 1.0f : normal_like({0}) < 0.0f ? -1.0f : {0}",
                         x);
    case Floor: return fmt::format("floor(normal_like({}))", x);
    case Ceil: return fmt::format("ceil(normal_like({}))", x);
    case Sqrt: return fmt::format("exact_sqrt({})", x);
    case Log: return fmt::format("exact_log({})", x);
    default: return std::nullopt;
  }
}

std::optional<std::string> keeping_denormals(ir::BinaryKind kind, const std::string& a,
                                             const std::string& b) {
  using enum ir::BinaryKind;
  switch (kind) {
    case Less: return fmt::format("exact_less({}, {})", a, b);
    case LessEqual: return fmt::format("exact_less_equal({}, {})", a, b);
    case Equal: return fmt::format("exact_equal({}, {})", a, b);
    case Min: return fmt::format("exact_less({0}, {1}) || isnan({0}) ? {0} : {1}", a, b);
    case Max: return fmt::format("exact_less({1}, {0}) || isnan({0}) ? {0} : {1}", a, b);
    case Div: return fmt::format("exact_divide({}, {})", a, b);
    case Add:
      return a.starts_with(literal_macro) || b.starts_with(literal_macro)
                 ? std::optional(fmt::format("exact_add({}, {})", a, b))
                 : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace offramp::shader
