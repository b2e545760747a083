#include "support/checked.hpp"

#include "support/fail.hpp"

namespace offramp {

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail<ModelError>("a size overflows 64 bits: {} + {}", a, b);
  }
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail<ModelError>("a size overflows 64 bits: {} * {}", a, b);
  }
  return product;
}

}  // namespace offramp
