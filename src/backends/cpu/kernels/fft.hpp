#pragma once

#include "backends/cpu/kernels/typed_gemm.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

template <class V>
struct Complex {
  using Lanes [[gnu::vector_size(typed_vector_bytes<V>)]] = double;
  static constexpr Index lanes = typed_vector_bytes<V> / sizeof(double);

  static HWY_INLINE Complex load(const double* from) {
    Complex value;
    std::memcpy(&value.real, from, sizeof(Lanes));
    std::memcpy(&value.imaginary, from + lanes, sizeof(Lanes));
    return value;
  }
  HWY_INLINE void store(double* to) const {
    std::memcpy(to, &real, sizeof(Lanes));
    std::memcpy(to + lanes, &imaginary, sizeof(Lanes));
  }

  HWY_INLINE Complex plus(const Complex& other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  HWY_INLINE Complex minus(const Complex& other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  HWY_INLINE Complex times(const double* root) const {
    return {real * root[0] - imaginary * root[1], real * root[1] + imaginary * root[0]};
  }

  Lanes real;
  Lanes imaginary;
};

/// Where one butterfly reads and writes, in doubles.
struct Butterfly {
  const double* in;
  Index in_step;
  double* out;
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
  const double sign = pass.roots[pass.length / 2 + 1];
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
  constexpr Index element = 2 * Complex<V>::lanes;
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
