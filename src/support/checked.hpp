#pragma once

#include <cstdint>

namespace offramp {

/// Size arithmetic that throws a ModelError instead of overflowing.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);

/// For `value >= 0` and `divisor > 0`.
constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) {
  return (value / divisor) + (value % divisor != 0 ? 1 : 0);
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace offramp
