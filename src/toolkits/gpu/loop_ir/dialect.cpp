#include "toolkits/gpu/loop_ir/dialect.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "tensor/dtype.hpp"

namespace offramp::gpu {

std::string lower_case(std::string_view name) {
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

std::uint64_t saturated_bits(double value, DType dtype) {
  const int magnitude_bits = bit_width(dtype) - (is_signed_integer(dtype) ? 1 : 0);
  const std::uint64_t largest = ~std::uint64_t{0} >> (64 - magnitude_bits);
  const double limit = std::ldexp(1, magnitude_bits);
  if (value >= limit) {
    return largest;
  }
  if (value >= 0) {
    return static_cast<std::uint64_t>(value);
  }
  if (!is_signed_integer(dtype)) {
    return 0;
  }
  return value > -limit ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) : ~largest;
}

}  // namespace offramp::gpu
