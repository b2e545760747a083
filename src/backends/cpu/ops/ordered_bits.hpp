#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace offramp::cpu {

inline constexpr std::uint32_t ordered_nan = 0xFFFFFFFF;

/// An integer that compares as the float does, with both zeros alike and NaN above infinity.
inline std::uint32_t ordered_bits(float value) {
  constexpr std::uint32_t sign = 0x80000000;
  const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & ~sign;
  const std::uint32_t ordered = std::signbit(value) ? sign - magnitude : sign + magnitude;
  return std::isnan(value) ? ordered_nan : ordered;
}

}  // namespace offramp::cpu
