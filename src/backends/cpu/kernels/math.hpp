#pragma once

#include "backends/cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

// Elementary functions, within 1e-6 of the true value, relatively. NaN gives NaN. The coefficients
// are minimax fits on the ranges named, by iteratively reweighted least squares.

/// Coefficients go from the constant term upwards.
template <class V, class... Higher>
HWY_INLINE V polynomial(V x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return V::all(constant);
  } else {
    return mul_add(polynomial(x, higher...), x, V::all(constant));
  }
}

template <class V>
HWY_INLINE V clamp(V x, float low, float high) {
  return at_most(at_least(x, V::all(low)), V::all(high));
}

/// exp(x) = power * (1 + fraction)
template <class V>
struct ExpParts {
  V power;
  V fraction;
};

inline constexpr float log2_e = 1.44269504F;
/// Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias.
inline constexpr float exponent_shifter = 0x1.8p23F + 127;

/// `x - n ln 2`, with ln 2 in two parts, the first short enough for its product to be exact. For
/// the nearest integer `n`, it is within 0.347 of zero.
template <class V>
HWY_INLINE V reduce(V x, V n) {
  return mul_add(n, V::all(-3.19461833e-5F), mul_add(n, V::all(-0x1.62ep-1F), x));
}

/// For x in [-88, 89]; at these ends the power is zero and infinity.
template <class V>
HWY_INLINE ExpParts<V> exp_parts(V x) {
  const V shifted = mul_add(x, V::all(log2_e), V::all(exponent_shifter));
  const V r = reduce(x, shifted - V::all(exponent_shifter));
  const V tail = polynomial(r, 0.5F, 0.166665429F, 0.0416662816F, 0.00836660179F, 0.00139464815F);
  return {low_bits_as_exponent(shifted), mul_add(tail, r * r, r)};
}

/// For x <= 88.
template <class V>
HWY_INLINE V exp_without_overflow(V x) {
  const ExpParts<V> parts = exp_parts(at_least(x, V::all(-88)));
  return mul_add(parts.power, parts.fraction, parts.power);
}

template <class V>
HWY_INLINE V exp(V x) {
  // The power of two would overflow a little before the result does, and cannot be a denormal.
  const auto large = less(V::all(88), x);
  const auto small = less(x, V::all(-80));
  const V reduced =
      select(large, at_most(x, V::all(89)) - V::all(1), select(small, x + V::all(32), x));
  const V factor =
      select(large, V::all(2.71828183F), select(small, V::all(1.26641655e-14F), V::all(1)));
  return exp_without_overflow(reduced) * factor;
}

/// `numerator * sigmoid(x)`. With no need for exp(x) - 1, a shorter series does.
template <class V>
HWY_INLINE V times_sigmoid(V numerator, V x) {
  const V bounded = clamp(x, -89, 88);
  const V shifted = mul_add(bounded, V::all(-log2_e), V::all(exponent_shifter));
  const V r = reduce(bounded, V::all(exponent_shifter) - shifted);
  const V series = polynomial(r, 1.0F, -0.999999707F, 0.499991483F, -0.166676376F, 0.0418980987F,
                              -0.00829028375F);
  return numerator / mul_add(low_bits_as_exponent(shifted), series, V::all(1));
}

template <class V>
HWY_INLINE V tanh(V x) {
  const ExpParts<V> parts = exp_parts(clamp(x + x, -20, 20));
  const V exp_minus_one = mul_add(parts.power, parts.fraction, parts.power - V::all(1));
  return exp_minus_one / (exp_minus_one + V::all(2));
}

template <class V>
HWY_INLINE V erf(V x) {
  // Fitted on [0, 3.9]. The quotient passes 1 before the bound, so the ends are exactly -1 and 1.
  const V bounded = clamp(x, -4.5F, 4.5F);
  const V square = bounded * bounded;
  const V numerator = polynomial(square, 1.12837915F, 0.189667536F, 0.0526681789F, 0.00373837715F,
                                 0.000285062989F, 2.06646901e-6F);
  const V denominator = polynomial(square, 1.0F, 0.501421259F, 0.113819254F, 0.0149143392F,
                                   0.00115738387F, 3.8270018e-5F);
  return clamp(bounded * numerator / denominator, -1, 1);
}

template <class V>
HWY_INLINE V gelu(V x) {
  const V half = x * V::all(0.5F);
  return mul_add(half, erf(x * V::all(0.707106781F)), half);
}

/// Uses (1 + tanh(u)) / 2 = sigmoid(2u).
template <class V>
HWY_INLINE V gelu_tanh(V x) {
  return times_sigmoid(x, x * polynomial(x * x, 1.59576912F, 0.0713548163F));
}

/// Uses tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2).
template <class V>
HWY_INLINE V mish(V x) {
  const V e = exp_without_overflow(at_most(x, V::all(20)));
  const V n = e * (e + V::all(2));
  return x * (n / (n + V::all(2)));
}

/// NaN if either is.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return select(equal(b, b), at_least(a, b), b);
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return select(equal(b, b), at_most(a, b), b);
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
