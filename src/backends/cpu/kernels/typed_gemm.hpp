#pragma once

#include "backends/cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

template <class V>
inline constexpr Index typed_vector_bytes = std::max(V::lanes * 4, 16);

/// Tiles of some rows by two of the compiler's own vectors.
template <class V, class T>
void multiply_typed_panel(const TypedPanelGemm& p) {
  constexpr int height = V::registers / 4;
  using Lanes [[gnu::vector_size(typed_vector_bytes<V>)]] = T;
  Lanes bias[2] = {};
  if (p.bias != nullptr) {
    std::memcpy(bias, p.bias, p.columns * sizeof(T));
  }
  for (Index row = 0; row < p.rows; row += height) {
    Lanes left[height];
    Lanes right[height];
    OFFRAMP_UNROLL
    for (int r = 0; r < height; ++r) {
      left[r] = bias[0];
      right[r] = bias[1];
    }
    const std::byte* b = p.b;
    for (Index segment = 0; segment < p.segments; ++segment) {
      const T* a[height];
      OFFRAMP_UNROLL
      for (int r = 0; r < height; ++r) {
        a[r] = reinterpret_cast<const T*>(p.a.start(segment, std::min(row + r, p.rows - 1)));
      }
      for (Index k = 0; k < p.depth; ++k, b += sizeof(bias)) {
        Lanes low;
        Lanes high;
        std::memcpy(&low, b, sizeof(low));
        std::memcpy(&high, b + sizeof(low), sizeof(high));
        OFFRAMP_UNROLL
        for (int r = 0; r < height; ++r) {
          left[r] += low * a[r][k];
          right[r] += high * a[r][k];
        }
      }
    }
    OFFRAMP_UNROLL
    for (int r = 0; r < height; ++r) {
      const Lanes sums[2] = {left[r], right[r]};
      if (row + r < p.rows && p.columns * sizeof(T) == sizeof(sums)) {
        std::memcpy(p.c + (row + r) * p.c_stride, sums, sizeof(sums));
      } else if (row + r < p.rows) {
        std::memcpy(p.c + (row + r) * p.c_stride, sums, p.columns * sizeof(T));
      }
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
