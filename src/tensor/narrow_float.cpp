#include "tensor/narrow_float.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace offramp {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

/// What a format does with the bit patterns that are not finite numbers.
enum class Specials : std::uint8_t {
  Ieee,
  NanOnly,             ///< All ones, with either sign.
  NanForNegativeZero,  ///< The "UZ" formats.
  None,
};

struct Format {
  int mantissa_bits;
  int bias;
  std::uint16_t sign;
  std::uint16_t largest;
  std::uint16_t nan;
  Specials specials;
};

constexpr Format format_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {10, 15, 0x8000, 0x7BFF, 0x7E00, Specials::Ieee};
    case DType::BFloat16: return {7, 127, 0x8000, 0x7F7F, 0x7FC0, Specials::Ieee};
    case DType::Float8E4M3FN: return {3, 7, 0x80, 0x7E, 0x7F, Specials::NanOnly};
    case DType::Float8E4M3FNUZ: return {3, 8, 0x80, 0x7F, 0x80, Specials::NanForNegativeZero};
    case DType::Float8E5M2: return {2, 15, 0x80, 0x7B, 0x7E, Specials::Ieee};
    case DType::Float8E5M2FNUZ: return {2, 16, 0x80, 0x7F, 0x80, Specials::NanForNegativeZero};
    case DType::Float6E2M3: return {3, 1, 0x20, 0x1F, 0x20, Specials::None};
    case DType::Float6E3M2: return {2, 3, 0x20, 0x1F, 0x20, Specials::None};
    default: return {1, 1, 0x8, 0x7, 0x8, Specials::None};
  }
}

/// For exponents in the range of normal doubles; much faster than `std::ldexp`.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

int exponent_of(double magnitude) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023;
}

/// The nearest bit pattern, as if the format had as many exponents as it needed.
std::int64_t round_magnitude(const Format& format, double magnitude) {
  constexpr double beyond_every_format = 0x1p200;
  // Doubles this large have no fraction bits, so adding it rounds to nearest even.
  constexpr double rounder = 0x1p52;
  magnitude = std::min(magnitude, beyond_every_format);
  const int exponent = std::max(exponent_of(magnitude), 1 - format.bias);
  const double units = magnitude * power_of_two(format.mantissa_bits - exponent);
  const auto rounded = static_cast<std::int64_t>((units + rounder) - rounder);
  return (std::int64_t{exponent + format.bias - 1} << format.mantissa_bits) + rounded;
}

std::uint16_t encode_exponent_only(double value, CastRules rules) {
  constexpr int nan = 0xFF;
  constexpr int bias = 127;
  if (std::isnan(value)) {
    return nan;
  }
  const double magnitude = std::abs(value);
  if (magnitude < power_of_two(-bias) || magnitude > power_of_two(bias)) {
    const int nearest_limit = magnitude < 1 ? 0 : nan - 1;
    return rules.saturate ? nearest_limit : nan;
  }
  const int exponent = exponent_of(magnitude);
  const double mantissa = magnitude * power_of_two(-exponent);
  const bool up = (rules.rounding == ExponentRounding::Up && mantissa > 1) ||
                  (rules.rounding == ExponentRounding::Nearest && mantissa >= 1.5);
  return exponent + bias + (up ? 1 : 0);
}

}  // namespace

double decode_narrow_float(DType dtype, std::uint16_t bits) {
  if (dtype == DType::Float8E8M0) {
    return bits == 0xFF ? not_a_number : power_of_two(bits - 127);
  }
  const Format format = format_of(dtype);
  if (format.specials == Specials::NanForNegativeZero && bits == format.nan) {
    return not_a_number;
  }
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  const int magnitude = bits & (format.sign - 1);
  if (magnitude > format.largest) {
    const bool infinite = format.specials == Specials::Ieee && magnitude == format.largest + 1;
    return std::copysign(infinite ? infinity : not_a_number, sign);
  }
  const int exponent = std::max(magnitude >> format.mantissa_bits, 1);
  const int units = magnitude - ((exponent - 1) << format.mantissa_bits);
  return sign * units * power_of_two(exponent - format.bias - format.mantissa_bits);
}

std::uint16_t encode_narrow_float(DType dtype, double value, CastRules rules) {
  if (dtype == DType::Float8E8M0) {
    return encode_exponent_only(value, rules);
  }
  const Format format = format_of(dtype);
  const std::uint16_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) {
    return sign | format.nan;
  }
  const std::int64_t magnitude = round_magnitude(format, std::abs(value));
  if (magnitude == 0 && format.specials == Specials::NanForNegativeZero) {
    return 0;
  }
  if (magnitude <= format.largest) {
    return sign | magnitude;
  }
  if (format.specials == Specials::None || (rules.saturate && format.sign == 0x80)) {
    return sign | format.largest;
  }
  return sign | (format.specials == Specials::Ieee ? format.largest + 1 : format.nan);
}

}  // namespace offramp
