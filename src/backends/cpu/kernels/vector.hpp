#pragma once

#include "backends/cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
#define OFFRAMP_X86_VECTORS 1
#else
#define OFFRAMP_X86_VECTORS 0
#endif

/// A register of floats. This file is all that the arithmetic asks of an instruction set.
struct Vector {
  using Tag = hn::ScalableTag<float>;
  using Mask = hn::Mask<Tag>;

  static constexpr int lanes = static_cast<int>(hn::MaxLanes(Tag()));
  static constexpr int registers = lanes == 16 || HWY_ARCH_ARM_A64 ? 32 : 16;

#if HWY_ARCH_ARM
  // An implicit constructor would lack the target's attributes, which Highway's own needs here.
  Vector() {}
  HWY_INLINE Vector(hn::Vec<Tag> value) : raw(value) {}
#endif

  static HWY_INLINE Vector all(float value) { return {hn::Set(Tag(), value)}; }
  static HWY_INLINE Vector load(const float* from) { return {hn::LoadU(Tag(), from)}; }
  static HWY_INLINE Mask first(Index count) { return hn::FirstN(Tag(), count); }
  HWY_INLINE void store(float* to) const { hn::StoreU(raw, Tag(), to); }

  /// For `count < lanes`. Touches no other memory; the other lanes are zero.
  static HWY_INLINE Vector load_first(const float* from, Index count) {
#if OFFRAMP_X86_VECTORS
    return {hn::MaskedLoad(first(count), Tag(), from)};
#else
    float padded[lanes] = {};
    std::memcpy(padded, from, count * sizeof(float));
    return load(padded);
#endif
  }

  HWY_INLINE void store_first(float* to, Index count) const {
#if HWY_TARGET == HWY_AVX2
    // AVX2's masked store takes dozens of cycles on AMD's processors.
    __m128 rest = _mm256_castps256_ps128(raw.raw);
    if ((count & 4) != 0) {
      _mm_storeu_ps(std::exchange(to, to + 4), rest);
      rest = _mm256_extractf128_ps(raw.raw, 1);
    }
    if ((count & 2) != 0) {
      _mm_storeu_si64(std::exchange(to, to + 2), _mm_castps_si128(rest));
      rest = _mm_movehl_ps(rest, rest);
    }
    if ((count & 1) != 0) {
      _mm_store_ss(to, rest);
    }
#elif OFFRAMP_X86_VECTORS
    hn::BlendedStore(raw, first(count), Tag(), to);
#else
    float padded[lanes];
    store(padded);
    std::memcpy(to, padded, count * sizeof(float));
#endif
  }

  hn::Vec<Tag> raw;
};

// clang-format off
HWY_INLINE Vector operator+(Vector a, Vector b) { return {hn::Add(a.raw, b.raw)}; }
HWY_INLINE Vector operator-(Vector a, Vector b) { return {hn::Sub(a.raw, b.raw)}; }
HWY_INLINE Vector operator*(Vector a, Vector b) { return {hn::Mul(a.raw, b.raw)}; }
HWY_INLINE Vector operator/(Vector a, Vector b) { return {hn::Div(a.raw, b.raw)}; }
HWY_INLINE Vector operator-(Vector a) { return {hn::Neg(a.raw)}; }
HWY_INLINE Vector mul_add(Vector a, Vector b, Vector c) { return {hn::MulAdd(a.raw, b.raw, c.raw)}; }
HWY_INLINE Vector abs(Vector a) { return {hn::Abs(a.raw)}; }
HWY_INLINE Vector sqrt(Vector a) { return {hn::Sqrt(a.raw)}; }

HWY_INLINE Vector::Mask equal(Vector a, Vector b) { return hn::Eq(a.raw, b.raw); }
HWY_INLINE Vector::Mask less(Vector a, Vector b) { return hn::Lt(a.raw, b.raw); }
HWY_INLINE Vector::Mask less_equal(Vector a, Vector b) { return hn::Le(a.raw, b.raw); }
HWY_INLINE Vector select(Vector::Mask mask, Vector yes, Vector no) { return {hn::IfThenElse(mask, yes.raw, no.raw)}; }

HWY_INLINE float sum_of_lanes(Vector a) { return hn::GetLane(hn::SumOfLanes(Vector::Tag(), a.raw)); }
HWY_INLINE float max_of_lanes(Vector a) { return hn::GetLane(hn::MaxOfLanes(Vector::Tag(), a.raw)); }

// Both give `x` if either operand is NaN, as x86 does with its second operand.
#if OFFRAMP_X86_VECTORS
HWY_INLINE Vector at_least(Vector x, Vector low) { return {hn::Max(low.raw, x.raw)}; }
HWY_INLINE Vector at_most(Vector x, Vector high) { return {hn::Min(high.raw, x.raw)}; }
#else
HWY_INLINE Vector at_least(Vector x, Vector low) { return select(less(x, low), low, x); }
HWY_INLINE Vector at_most(Vector x, Vector high) { return select(less(high, x), high, x); }
#endif

#if HWY_TARGET == HWY_SCALAR
// Highway's own scalar rounding goes through 32-bit integers.
HWY_INLINE Vector floor(Vector a) { return Vector::all(std::floor(hn::GetLane(a.raw))); }
HWY_INLINE Vector ceil(Vector a) { return Vector::all(std::ceil(hn::GetLane(a.raw))); }
HWY_INLINE Vector round(Vector a) { return Vector::all(std::nearbyint(hn::GetLane(a.raw))); }
#else
HWY_INLINE Vector floor(Vector a) { return {hn::Floor(a.raw)}; }
HWY_INLINE Vector ceil(Vector a) { return {hn::Ceil(a.raw)}; }
HWY_INLINE Vector round(Vector a) { return {hn::Round(a.raw)}; }
#endif
// clang-format on

/// The float whose sign and exponent are the nine lowest bits of `a`.
HWY_INLINE Vector low_bits_as_exponent(Vector a) {
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Vector::Tag>(), a.raw);
  return {hn::BitCast(Vector::Tag(), hn::ShiftLeft<23>(bits))};
}

/// The nine highest bits of `a`, as a number: the exponent with its bias, if `a` is positive.
HWY_INLINE Vector high_bits_as_number(Vector a) {
  const auto bits = hn::ShiftRight<23>(hn::BitCast(hn::RebindToUnsigned<Vector::Tag>(), a.raw));
  return {hn::ConvertTo(Vector::Tag(), hn::BitCast(hn::RebindToSigned<Vector::Tag>(), bits))};
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
