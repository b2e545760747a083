#pragma once

#include "backends/cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

template <class V>
struct Complex {
  static HWY_INLINE Complex load(const float* from) {
    return {V::load(from), V::load(from + V::lanes)};
  }
  HWY_INLINE void store(float* to) const {
    real.store(to);
    imaginary.store(to + V::lanes);
  }

  HWY_INLINE Complex plus(const Complex& other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  HWY_INLINE Complex minus(const Complex& other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  HWY_INLINE Complex times(const float* root) const {
    const V cosine = V::all(root[0]);
    const V sine = V::all(root[1]);
    return {real * cosine - imaginary * sine, mul_add(real, sine, imaginary * cosine)};
  }

  V real;
  V imaginary;
};

/// Where one butterfly reads and writes, in floats.
struct Butterfly {
  const float* in;
  Index in_step;
  float* out;
  Index out_step;
  /// Output `j` is turned by the root at `j * turn`.
  Index turn;
};

template <class V>
HWY_INLINE void butterfly_of_four(const FourierPass& pass, const Butterfly& at) {
  using C = Complex<V>;
  const C a = C::load(at.in);
  const C b = C::load(at.in + at.in_step);
  const C c = C::load(at.in + 2 * at.in_step);
  const C d = C::load(at.in + 3 * at.in_step);
  // The root at a quarter turn is i or -i.
  const V sign = V::all(pass.roots[pass.length / 2 + 1]);
  const C rotated{(d.imaginary - b.imaginary) * sign, (b.real - d.real) * sign};
  a.plus(c).plus(b.plus(d)).store(at.out);
  a.minus(c).plus(rotated).times(pass.roots + at.turn).store(at.out + at.out_step);
  a.plus(c).minus(b.plus(d)).times(pass.roots + 2 * at.turn).store(at.out + 2 * at.out_step);
  a.minus(c).minus(rotated).times(pass.roots + 3 * at.turn).store(at.out + 3 * at.out_step);
}

/// `root_step` leads from one root of the radix to the next.
template <class V>
HWY_INLINE void any_butterfly(const FourierPass& pass, const Butterfly& at, Index root_step) {
  using C = Complex<V>;
  for (Index j = 0; j < pass.radix; ++j) {
    C sum = C::load(at.in);
    for (Index k = 1, power = 0; k < pass.radix; ++k) {
      power += power + j < pass.radix ? j : j - pass.radix;
      sum = sum.plus(C::load(at.in + k * at.in_step).times(pass.roots + power * root_step));
    }
    sum.times(pass.roots + j * at.turn).store(at.out + j * at.out_step);
  }
}

template <class V>
void fourier_pass(const FourierPass& shared) {
  constexpr Index element = 2 * V::lanes;
  const FourierPass pass = shared;  // A copy, which the stores cannot alias.
  const Index butterflies = pass.length / pass.radix;
  for (Index first = 0; first < butterflies; first += pass.stride) {
    for (Index i = 0; i < pass.stride; ++i) {
      const Butterfly at{pass.in + (first + i) * element, butterflies * element,
                         pass.out + (first * pass.radix + i) * element, pass.stride * element,
                         2 * first};
      if (pass.radix == 4) {
        butterfly_of_four<V>(pass, at);
      } else {
        any_butterfly<V>(pass, at, 2 * butterflies);
      }
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
