#pragma once

#include "backends/cpu/kernels/vector.hpp"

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

/// `x - n ln 2`. For the nearest integer `n`, it is within 0.347 of zero. Without FMA, ln 2 is in
/// two parts, the first short enough for its product to be exact.
template <class V>
HWY_INLINE V reduce(V x, V n) {
#if OFFRAMP_X86_VECTORS || HWY_ARCH_ARM_A64
  return mul_add(n, V::all(-0.693147182F), x);
#else
  return mul_add(n, V::all(-3.19461833e-5F), mul_add(n, V::all(-0x1.62ep-1F), x));
#endif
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

/// log((1 + s) / (1 - s)) / 2s by its Taylor series, for |s| <= 1/3.
template <class V>
HWY_INLINE V log_series(V s) {
  return polynomial(s * s, 1.0F, 1.0F / 3, 1.0F / 5, 1.0F / 7, 1.0F / 9, 1.0F / 11, 1.0F / 13);
}

template <class V>
HWY_INLINE V log(V x) {
  const V zero = V::all(0);
  const V one = V::all(1);
  // Scaled towards 1, even a denormal has an exponent whose negation fits a float.
  const auto small = less(x, V::all(0.5F));
  const V scaled = x * select(small, V::all(0x1p32F), V::all(0x1p-32F));
  const V exponent = high_bits_as_number(scaled * V::all(1.41421356F)) - V::all(127);
  const V fraction = scaled * low_bits_as_exponent(V::all(exponent_shifter) - exponent);
  const V s = (fraction - one) / (fraction + one);
  const V result =
      reduce((s + s) * log_series(s), select(small, V::all(32), V::all(-32)) - exponent);
  const V beyond = select(equal(x, zero), V::all(-infinity), V::all(NAN));
  return select(less(zero, x), select(less(x, V::all(infinity)), result, x), beyond);
}

template <class V>
HWY_INLINE V softplus(V x) {
  const V e = exp(-abs(x));
  const V half_slope = V::all(1) / (e + V::all(2));
  return mul_add(e * (half_slope + half_slope), log_series(e * half_slope), at_least(x, V::all(0)));
}

/// Up to here, the number of quarter turns in an angle has 13 bits.
inline constexpr float largest_reduced_angle = 8192;

/// The C library's result, in the lanes whose angle is too large.
template <bool is_cosine, class V>
HWY_NOINLINE void correct_large_angles(const float* angles, float* results) {
  for (int lane = 0; lane < V::lanes; ++lane) {
    if (std::abs(angles[lane]) > largest_reduced_angle) {
      results[lane] = is_cosine ? std::cos(angles[lane]) : std::sin(angles[lane]);
    }
  }
}

/// Takes whole quarter turns from the angle, and then a Taylor series.
template <bool is_cosine, class V>
HWY_INLINE V sine_or_cosine(V x) {
  const V zero = V::all(0);
  const V quarters = round(x * V::all(0.636619772F));
  V r = x;
  // -pi / 2 in parts, the first three of 11 bits so that their products are exact.
  OFFRAMP_UNROLL
  for (const float part : {-0x1.92p+0F, -0x1.fb4p-12F, -0x1.444p-24F, -0x1.68c234p-39F}) {
    r = mul_add(quarters, V::all(part), r);
  }
  const V sine = r * polynomial(r * r, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const V cosine = polynomial(r * r, 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320);
  const V halves = (quarters + V::all(is_cosine ? 1 : 0)) * V::all(0.5F);
  const V turns = halves * V::all(0.5F);
  const V magnitude = select(equal(floor(halves), halves), sine, cosine);
  V result = select(less(turns - floor(turns), V::all(0.5F)), magnitude, -magnitude);
  const V is_large = select(less(V::all(largest_reduced_angle), abs(x)), V::all(1), zero);
  if (HWY_UNLIKELY(sum_of_lanes(is_large) > 0)) {
    float angles[V::lanes];
    float results[V::lanes];
    x.store(angles);
    result.store(results);
    correct_large_angles<is_cosine, V>(angles, results);
    result = V::load(results);
  }
  return is_cosine ? result : select(equal(x, zero), x, result);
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
