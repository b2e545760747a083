#pragma once

#include "backends/cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// A square of words in the compiler's own vectors.
template <int side>
struct Square {
  using Row [[gnu::vector_size(side * 4)]] = float;

  /// Swaps the two blocks beside the diagonal in every square of `2 * size`, and then goes on with
  /// smaller ones.
  template <int size, int... lane>
  HWY_INLINE void transpose(std::integer_sequence<int, lane...> lanes) {
    OFFRAMP_UNROLL
    for (int i = 0; i < side; ++i) {
      if ((i & size) == 0) {
        const Row a = rows[i];
        const Row b = rows[i + size];
        rows[i] =
            __builtin_shufflevector(a, b, ((lane & size) != 0 ? side + lane - size : lane)...);
        rows[i + size] =
            __builtin_shufflevector(a, b, ((lane & size) != 0 ? side + lane : lane + size)...);
      }
    }
    if constexpr (size > 1) {
      transpose<size / 2>(lanes);
    }
  }

  Row rows[side];
};

template <class V>
void transpose_squares(const WordTransposition& shared) {
  constexpr int side = std::max(V::lanes, 4);
  const WordTransposition t = shared;  // A copy, which the stores cannot alias.
  for (Index row = 0; row < t.rows; row += side) {
    const Index top = std::min(row, t.rows - side);
    for (Index column = 0; column < t.columns; column += side) {
      const Index left = std::min(column, t.columns - side);
      Square<side> square;
      OFFRAMP_UNROLL
      for (int i = 0; i < side; ++i) {
        std::memcpy(&square.rows[i], t.from + ((left + i) * t.from_stride + top) * 4, side * 4);
      }
      square.template transpose<side / 2>(std::make_integer_sequence<int, side>());
      OFFRAMP_UNROLL
      for (int i = 0; i < side; ++i) {
        std::memcpy(t.to + ((top + i) * t.to_stride + left) * 4, &square.rows[i], side * 4);
      }
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
