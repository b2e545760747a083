#pragma once

#include "backends/cpu/kernels/lanes.hpp"
#include "backends/cpu/kernels/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

// Elsewhere Highway converts 16-bit floats in software, and then loses infinities and NaN.
#if OFFRAMP_X86_VECTORS

template <class T>
HWY_INLINE Vector load_widened(const std::byte* from) {
  const hn::Rebind<T, Vector::Tag> tag;
  T elements[Vector::lanes];
  std::memcpy(static_cast<void*>(elements), from, sizeof(elements));
  if constexpr (sizeof(T) == 1) {
    const hn::RebindToSigned<Vector::Tag> integers;
    return {hn::ConvertTo(Vector::Tag(), hn::PromoteTo(integers, hn::LoadU(tag, elements)))};
  } else {
    return {hn::PromoteTo(Vector::Tag(), hn::LoadU(tag, elements))};
  }
}

template <class T>
void widen_run(const std::byte* from, Index count, float* to) {
  Index i = 0;
#pragma GCC unroll 4
  for (; i + Vector::lanes <= count; i += Vector::lanes) {
    load_widened<T>(from + i * sizeof(T)).store(to + i);
  }
  if (i < count) {
    std::byte padded[Vector::lanes * sizeof(T)] = {};
    std::memcpy(padded, from + i * sizeof(T), (count - i) * sizeof(T));
    load_widened<T>(padded).store_first(to + i, count - i);
  }
}

using HalfTag = hn::Rebind<hwy::float16_t, Vector::Tag>;

inline void narrow_run(const float* from, Index count, std::byte* to) {
  for (Index i = 0; i < count; i += Vector::lanes) {
    hwy::float16_t halves[Vector::lanes];
    hn::StoreU(hn::DemoteTo(HalfTag(), load_up_to<Vector>(from + i, count - i).raw), HalfTag(),
               halves);
    if (count - i >= Vector::lanes) {
      std::memcpy(to + 2 * i, halves, sizeof(halves));
    } else {
      std::memcpy(to + 2 * i, halves, 2 * (count - i));
    }
  }
}

inline void round_block(const MapBlock& block) {
  for (Index row = 0; row < block.rows; ++row) {
    for (Index i = 0; i < block.columns; i += Vector::lanes) {
      const auto x = load_up_to<Vector>(block.operands[0].at(row, i), block.columns - i);
      store_up_to(Vector{hn::PromoteTo(Vector::Tag(), hn::DemoteTo(HalfTag(), x.raw))},
                  block.out + row * block.out_stride + i, block.columns - i);
    }
  }
}

inline constexpr Conversions conversions{widen_run<hwy::float16_t>, widen_run<hwy::bfloat16_t>,
                                         widen_run<std::uint8_t>, narrow_run, round_block};

#else

inline constexpr Conversions conversions{};

#endif

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
