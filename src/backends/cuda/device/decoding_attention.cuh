#pragma once

#include "scalar.cuh"
#include "softmax.cuh"

// Attention of a few queries to a cache, which would leave the tensor cores' tiles empty. A block
// takes one query of one head. `Lanes` neighbouring threads share a key, a vector each, so the
// block reads many keys at once. Each such group has its own running softmax, and they merge at the
// end.

/// A thread's part of a weighted sum of values. The weights are relative to `largest`.
template <int Width>
struct RunningSum {
  float largest = minus_infinity();
  /// It remembers a NaN. The sums must not, or it would reach a result that is to be zero.
  float total = 0;
  float sums[Width] = {};

  __device__ __forceinline__ void rescale_to(float next) {
    const float fade = weight_of(largest, next);
    largest = next;
    total *= fade;
#pragma unroll
    for (float& sum : sums) {
      sum *= fade == fade ? fade : 0;
    }
  }

  template <class T>
  __device__ __forceinline__ void add(float score, const Vector<T, Width>& value) {
    rescale_to(fmaxf(largest, score));
    const float weight = weight_of(score, largest);
    total += weight;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      sums[i] += (weight == weight ? weight : 0) * widen(value.at[i]);
    }
  }

  __device__ static float weight_of(float score, float largest) {
    return quick_exp(score - (largest == minus_infinity() ? 0 : largest));
  }
};

/// Keys and values have one size, and are whole, aligned vectors.
template <int Warps, int Lanes, class Query, class T, class Mask, class Keep, class Out>
__device__ __forceinline__ void decoding_attention(const AttentionShape& shape, const Query* q,
                                                   const T* k, const T* v, const Mask* mask,
                                                   const Keep* keep, const long long* ends,
                                                   Out* out) {
  constexpr int width = 16 / sizeof(T);
  constexpr int groups = Warps * 32 / Lanes;
  constexpr int in_flight = 4;
  const int query = blockIdx.x % shape.queries;
  const int head = blockIdx.x / shape.queries % shape.heads;
  const int batch = blockIdx.x / shape.queries / shape.heads;
  const auto offset = [&](const HeadStrides& strides) {
    return batch * strides.batch + head * strides.head + query * strides.position;
  };
  const int column = threadIdx.x % Lanes * width;
  const bool has_column = column < shape.key_size;
  k += batch * shape.k.batch + head / shape.heads_per_key_head * shape.k.head + column;
  v += batch * shape.v.batch + head / shape.heads_per_key_head * shape.v.head + column;

  wait_for_previous_kernel();
  const int filled =
      max(min(ends[batch * shape.end_stride], static_cast<long long>(shape.keys)), 0LL);
  const int own_row = max(filled - shape.queries, 0) + query;
  const int end = shape.is_causal ? min(filled, own_row + 1) : filled;
  const int start = max(own_row - shape.window + 1, 0);
  // Shrinking comes before the product and growing after it, so that neither causes an overflow.
  const bool shrinks = fabsf(shape.scale) < 1;
  float own[width];
#pragma unroll
  for (int i = 0; i < width; ++i) {
    own[i] =
        widen(load<1>(q + offset(shape.q) + (column + i) * shape.q.element, has_column).at[0]) *
        (shrinks ? shape.scale : 1);
  }

  RunningSum<width> running;
  for (int first = start; first < end; first += in_flight * groups) {
    Vector<T, width> keys[in_flight];
    Vector<T, width> values[in_flight];
#pragma unroll
    for (int j = 0; j < in_flight; ++j) {
      const int row = first + j * groups + threadIdx.x / Lanes;
      keys[j] = load<width>(k + row * shape.k.position, row < end && has_column);
      values[j] = load<width>(v + row * shape.v.position, row < end && has_column);
    }
#pragma unroll
    for (int j = 0; j < in_flight; ++j) {
      const int row = first + j * groups + threadIdx.x / Lanes;
      float score = 0;
#pragma unroll
      for (int i = 0; i < width; ++i) {
        score += own[i] * widen(keys[j].at[i]);
      }
      score = sum_across_lanes<1, Lanes>(score) * (shrinks ? 1 : shape.scale);
      if constexpr (!same<Keep, NoMask>) {
        const bool counts =
            load<1>(keep + offset(shape.keep) + row * shape.keep.element, row < end).at[0];
        score = counts ? score : shape.fill;
      }
      if constexpr (!same<Mask, NoMask>) {
        score +=
            widen(load<1>(mask + offset(shape.mask) + row * shape.mask.element, row < end).at[0]);
      }
      running.add(row < end ? score : minus_infinity(), values[j]);
    }
  }

  __shared__ float largest[Warps];
  __shared__ float totals[Warps];
  __shared__ float sums[Warps][Lanes * width];
  const int warp = threadIdx.x / 32;
  const float warp_largest = max_across_lanes<Lanes, 32>(running.largest);
  if (threadIdx.x % 32 == 0) {
    largest[warp] = warp_largest;
  }
  __syncthreads();
  running.rescale_to(max_across_lanes<1, Warps>(largest[threadIdx.x % Warps]));
  const bool speaks_for_warp = threadIdx.x % 32 < Lanes;
#pragma unroll
  for (int i = 0; i < width; ++i) {
    const float sum = sum_across_lanes<Lanes, 32>(running.sums[i]);
    if (speaks_for_warp) {
      sums[warp][column + i] = sum;
    }
  }
  const float warp_total = sum_across_lanes<Lanes, 32>(running.total);
  if (threadIdx.x % 32 == 0) {
    totals[warp] = warp_total;
  }
  __syncthreads();
  if (threadIdx.x < shape.value_size) {
    float total = 0;
    float sum = 0;
#pragma unroll
    for (int other = 0; other < Warps; ++other) {
      total += totals[other];
      sum += sums[other][threadIdx.x];
    }
    const bool is_zero =
        (total == 0 && shape.zero_masked_rows) || (total != total && shape.zero_nan_rows);
    store(out + offset(shape.out) + threadIdx.x * shape.out.element,
          sum * (is_zero ? 0 : 1 / total));
  }
}
