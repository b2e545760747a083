#pragma once

#include "backends/cpu/kernels/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

// Winograd's F(4, 3) at the points 0, a, -a, b, -b and infinity, with a = sqrt(1/2) and b =
// sqrt(2). These lose less precision than the usual 1 and 2. The input transform carries the
// interpolation's divisors, so that the weight transform, which runs most often, is a bare
// polynomial evaluation.

inline constexpr float point_a = 0.707106781F;
inline constexpr float point_b = 1.41421356F;

template <class V>
HWY_INLINE V scale_add(float factor, V x, V addend) {
  return mul_add(V::all(factor), x, addend);
}

template <class V>
HWY_INLINE std::array<V, 6> transform_inputs(const V (&d)[6]) {
  const V even_a = scale_add(4.0F / 3, d[2], V::all(-2.0F / 3) * d[4]);
  const V odd_a = scale_add(-2, d[1], d[3]);
  const V even_b = scale_add(-1.0F / 12, d[2], V::all(1.0F / 6) * d[4]);
  const V odd_b = scale_add(-0.5F, d[1], d[3]);
  return {scale_add(-2.5F, d[2], d[0] + d[4]),      scale_add(point_a / -1.5F, odd_a, even_a),
          scale_add(point_a / 1.5F, odd_a, even_a), scale_add(point_b / 6, odd_b, even_b),
          scale_add(point_b / -6, odd_b, even_b),   scale_add(-2.5F, d[3], d[1] + d[5])};
}

template <class V>
HWY_INLINE std::array<V, 6> transform_weights(V g0, V g1, V g2) {
  const V even_a = scale_add(0.5F, g2, g0);
  const V even_b = scale_add(2, g2, g0);
  return {g0,
          scale_add(point_a, g1, even_a),
          scale_add(-point_a, g1, even_a),
          scale_add(point_b, g1, even_b),
          scale_add(-point_b, g1, even_b),
          g2};
}

template <class V>
HWY_INLINE std::array<V, 4> transform_sums(const V (&m)[6]) {
  const V even_a = m[1] + m[2];
  const V odd_a = m[1] - m[2];
  const V even_b = m[3] + m[4];
  const V odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, scale_add(point_a, odd_a, V::all(point_b) * odd_b),
          scale_add(0.5F, even_a, even_b + even_b),
          scale_add(point_a / 2, odd_a, scale_add(point_b * 2, odd_b, m[5]))};
}

template <class V, std::size_t size>
HWY_INLINE void store_each(const std::array<V, size>& values, float* to, Index stride) {
  OFFRAMP_UNROLL
  for (std::size_t i = 0; i < size; ++i, to += stride) {
    values[i].store(to);
  }
}

template <class V>
HWY_INLINE void load_each(const float* from, Index stride, V (&values)[6]) {
  OFFRAMP_UNROLL
  for (int i = 0; i < 6; ++i, from += stride) {
    values[i] = V::load(from);
  }
}

/// Transforms one column of a patch, and sums its squares: rows 2 and 3 apart from the rest.
template <class V>
HWY_INLINE void transform_column(const float* const* pixels, Index c, Index remaining, float* to,
                                 V& outer, V& upper, V& lower) {
  V line[6];
  OFFRAMP_UNROLL
  for (int y = 0; y < 6; ++y) {
    line[y] = load_up_to<V>(pixels[y * 6] + c, remaining);
  }
  upper = mul_add(line[2], line[2], upper);
  lower = mul_add(line[3], line[3], lower);
  outer = outer + mul_add(line[0], line[0],
                          mul_add(line[1], line[1], mul_add(line[4], line[4], line[5] * line[5])));
  store_each(transform_inputs(line), to, 6 * V::lanes);
}

template <class V>
PatchEnergy winograd_input(const float* const* pixels, Index channels, float* out,
                           Index point_stride) {
  alignas(64) float halfway[6][6][V::lanes];
  const V zero = V::all(0);
  V outer = zero;
  V sides[2] = {zero, zero};
  V middle[4] = {zero, zero, zero, zero};
  for (Index c = 0; c < channels; c += V::lanes) {
    for (const int x : {0, 1, 4, 5}) {
      transform_column(pixels + x, c, channels - c, halfway[0][x], outer, sides[0], sides[1]);
    }
    transform_column(pixels + 2, c, channels - c, halfway[0][2], outer, middle[0], middle[2]);
    transform_column(pixels + 3, c, channels - c, halfway[0][3], outer, middle[1], middle[3]);
    V line[6];
    for (int y = 0; y < 6; ++y) {
      load_each(halfway[y][0], V::lanes, line);
      store_each(transform_inputs(line), out + y * 6 * point_stride + c, point_stride);
    }
  }
  const V inner = (middle[0] + middle[1]) + (middle[2] + middle[3]);
  return {sum_of_lanes(outer + (sides[0] + sides[1]) + inner),
          {sum_of_lanes(middle[0]), sum_of_lanes(middle[1]), sum_of_lanes(middle[2]),
           sum_of_lanes(middle[3])}};
}

template <class V>
void winograd_weights(int row, const float* taps, Index tap_stride, Index size, float* out,
                      Index point_stride) {
  if (row == 0 || row == 5) {
    const float* g = row == 0 ? taps : taps + 6 * tap_stride;
    for (Index i = 0; i < size; i += V::lanes, g += V::lanes) {
      const V g0 = V::load(g);
      store_each(transform_weights(g0, V::load(g + tap_stride), V::load(g + 2 * tap_stride)),
                 out + i, point_stride);
    }
    return;
  }
  const V point = V::all(std::array{point_a, -point_a, point_b, -point_b}[row - 1]);
  const V square = V::all(row < 3 ? 0.5F : 2.0F);
  for (Index i = 0; i < size; i += V::lanes) {
    V at_point[3];
    OFFRAMP_UNROLL
    for (int x = 0; x < 3; ++x) {
      const float* g = taps + x * tap_stride + i;
      at_point[x] = mul_add(point, V::load(g + 3 * tap_stride),
                            mul_add(square, V::load(g + 6 * tap_stride), V::load(g)));
    }
    store_each(transform_weights(at_point[0], at_point[1], at_point[2]), out + i, point_stride);
  }
}

template <class V>
void winograd_output(const WinogradOutput& shared) {
  const WinogradOutput tile = shared;  // A copy, which the stores cannot alias.
  alignas(64) float halfway[4][6][V::lanes];
  for (Index c = 0; c < tile.channels; c += V::lanes) {
    const Index remaining = tile.channels - c;
    V line[6];
    for (int x = 0; x < 6; ++x) {
      load_each(tile.sums + x * tile.point_stride + c, 6 * tile.point_stride, line);
      store_each(transform_sums(line), halfway[0][x], 6 * V::lanes);
    }
    const V bias = load_bias<V>(tile.finish, c, remaining);
    for (Index y = 0; y < tile.height; ++y) {
      load_each(halfway[y][0], V::lanes, line);
      const std::array<V, 4> results = transform_sums(line);
      OFFRAMP_UNROLL
      for (int x = 0; x < 4; ++x) {
        if (x < tile.width) {
          const Index pixel = y * tile.image_width + x;
          store_up_to(finished(results[x] + bias, tile.finish, pixel, c, remaining),
                      tile.out + pixel * tile.pixel_stride + c, remaining);
        }
      }
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
