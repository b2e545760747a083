#pragma once

#include "backends/cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Two vectors that act as one. Their instructions alternate, which keeps a long chain of dependent
/// operations, such as an exponential, from filling the processor's queues with work that must
/// wait.
template <class V>
struct Twice {
  static constexpr int lanes = 2 * V::lanes;

  static HWY_INLINE Twice all(float value) { return {V::all(value), V::all(value)}; }
  static HWY_INLINE Twice load(const float* from) {
    return {V::load(from), V::load(from + V::lanes)};
  }
  HWY_INLINE void store(float* to) const {
    low.store(to);
    high.store(to + V::lanes);
  }

  V low;
  V high;
};

/// The masks of a Twice.
template <class Mask>
struct Both {
  Mask low;
  Mask high;
};

// clang-format off
template <class V> HWY_INLINE Twice<V> operator+(Twice<V> a, Twice<V> b) { return {a.low + b.low, a.high + b.high}; }
template <class V> HWY_INLINE Twice<V> operator-(Twice<V> a, Twice<V> b) { return {a.low - b.low, a.high - b.high}; }
template <class V> HWY_INLINE Twice<V> operator*(Twice<V> a, Twice<V> b) { return {a.low * b.low, a.high * b.high}; }
template <class V> HWY_INLINE Twice<V> operator/(Twice<V> a, Twice<V> b) { return {a.low / b.low, a.high / b.high}; }
template <class V> HWY_INLINE Twice<V> at_least(Twice<V> a, Twice<V> b) { return {at_least(a.low, b.low), at_least(a.high, b.high)}; }
template <class V> HWY_INLINE Twice<V> at_most(Twice<V> a, Twice<V> b) { return {at_most(a.low, b.low), at_most(a.high, b.high)}; }
// clang-format on

template <class V>
HWY_INLINE Twice<V> mul_add(Twice<V> a, Twice<V> b, Twice<V> c) {
  return {mul_add(a.low, b.low, c.low), mul_add(a.high, b.high, c.high)};
}

template <class V>
HWY_INLINE Twice<V> low_bits_as_exponent(Twice<V> a) {
  return {low_bits_as_exponent(a.low), low_bits_as_exponent(a.high)};
}

template <class V>
HWY_INLINE auto less(Twice<V> a, Twice<V> b) {
  return Both<decltype(less(a.low, b.low))>{less(a.low, b.low), less(a.high, b.high)};
}

template <class Mask, class V>
HWY_INLINE Twice<V> select(const Both<Mask>& mask, Twice<V> yes, Twice<V> no) {
  return {select(mask.low, yes.low, no.low), select(mask.high, yes.high, no.high)};
}

/// Four vectors at once were the fastest for SiLU and GELU on Zen 3.
template <class V>
using Interleaved = Twice<Twice<V>>;

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
