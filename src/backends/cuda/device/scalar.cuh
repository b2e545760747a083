#pragma once

#include "memory.cuh"
#include "parameters.cuh"

// The operations of `ir::ScalarExpr` that CUDA has no function for, and what generated kernels need
// beside them.

using namespace offramp::cuda;

namespace op {

template <class T>
constexpr bool is_real = same<T, float> || same<T, double>;
template <class T>
constexpr bool is_signed = static_cast<T>(-1) < static_cast<T>(0);

/// Signed overflow is undefined, so integers are computed in an unsigned type, and wrap.
template <class T>
__device__ __forceinline__ auto wrapping(T x) {
  if constexpr (is_real<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<unsigned long long>(x);
  } else {
    return static_cast<unsigned>(x);
  }
}

template <class T>
__device__ __forceinline__ T add(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}

template <class T>
__device__ __forceinline__ T sub(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}

template <class T>
__device__ __forceinline__ T mul(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}

template <class T>
__device__ __forceinline__ T neg(T x) {
  return static_cast<T>(-wrapping(x));
}

template <class T>
__device__ __forceinline__ T abs(T x) {
  if constexpr (is_real<T>) {
    return fabs(x);
  } else {
    return is_signed<T> && x < 0 ? neg(x) : x;
  }
}

template <class T>
__device__ __forceinline__ T sign(T x) {
  return x > 0 ? 1 : x < 0 ? static_cast<T>(-1) : x;
}

template <class T>
__device__ __forceinline__ T div(T a, T b) {
  return !is_real<T> && is_signed<T> && b == static_cast<T>(-1) ? neg(a) : static_cast<T>(a / b);
}

template <class T>
__device__ __forceinline__ T fmod(T a, T b) {
  if constexpr (is_real<T>) {
    return ::fmod(a, b);
  } else {
    return is_signed<T> && b == static_cast<T>(-1) ? 0 : a % b;
  }
}

template <class T>
__device__ __forceinline__ T mod(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? add(rest, b) : rest;
}

template <class T>
__device__ __forceinline__ T pow(T base, T exponent) {
  if constexpr (is_real<T>) {
    return exponent == 2 ? base * base : ::pow(base, exponent);
  } else {
    if (exponent < 0) {
      return abs(base) != 1 ? 0 : (exponent & 1) != 0 ? base : 1;
    }
    T result = 1;
    for (; exponent != 0; exponent >>= 1, base = mul(base, base)) {
      result = (exponent & 1) != 0 ? mul(result, base) : result;
    }
    return result;
  }
}

template <class T>
__device__ __forceinline__ T min(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (same<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return a < b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T max(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (same<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
#endif
  return a > b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T prelu(T a, T b) {
  return a < 0 ? mul(a, b) : a;
}

template <class T>
__device__ __forceinline__ bool shifts_out(T count) {
  return static_cast<unsigned long long>(count) >= 8 * sizeof(T);
}

template <class T>
__device__ __forceinline__ T shift_left(T a, T b) {
  return shifts_out(b) ? 0 : static_cast<T>(wrapping(a) << b);
}

template <class T>
__device__ __forceinline__ T shift_right(T a, T b) {
  return shifts_out(b) ? static_cast<T>(a < 0 ? -1 : 0) : static_cast<T>(a >> b);
}

/// Saturates, and turns NaN into zero. The hardware does both only for some types.
template <class Integer, class T>
__device__ __forceinline__ Integer truncate(T x) {
  if constexpr (sizeof(Integer) < 4) {
    constexpr int count = 1 << (8 * sizeof(Integer));
    constexpr int lowest = is_signed<Integer> ? -count / 2 : 0;
    return static_cast<Integer>(min(max(truncate<int>(x), lowest), lowest + count - 1));
  } else {
    return x != x ? 0 : static_cast<Integer>(x);
  }
}

template <class T>
__device__ __forceinline__ T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

/// Off by a few float32 ulps, which a 16-bit result cannot show.
__device__ __forceinline__ float quick_sigmoid(float x) {
  float power;
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * -1.44269504f));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + power));
  return result;
}

template <class T>
__device__ __forceinline__ T softplus(T x) {
  return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

}  // namespace op

/// Combines each value over the lanes of a warp that differ in the bits from `First` up to `End`.
template <int First, int End, class T, int Count, class Combine>
__device__ __forceinline__ void across_lanes(T (&values)[Count], Combine combine) {
#pragma unroll
  for (int distance = First; distance < End && distance < 32; distance *= 2) {
#pragma unroll
    for (T& value : values) {
      value = combine(value, static_cast<T>(__shfl_xor_sync(~0u, +value, distance)));
    }
  }
}

template <int First, int End>
__device__ __forceinline__ float sum_across_lanes(float value) {
  float values[] = {value};
  across_lanes<First, End>(values, [](float a, float b) { return a + b; });
  return values[0];
}

/// It passes over a NaN.
template <int First, int End>
__device__ __forceinline__ float max_across_lanes(float value) {
  float values[] = {value};
  across_lanes<First, End>(values, [](float a, float b) { return fmaxf(a, b); });
  return values[0];
}

/// Leaves in `values` their reduction over `Group` threads that lie `Spacing` apart. Every thread
/// of the block, which has `Threads`, must call it.
template <int Threads, int Group, int Spacing, class T, int Count, class Combine>
__device__ __forceinline__ void reduce_group(T (&values)[Count], T identity, Combine combine) {
  constexpr int span = Group * Spacing;
  across_lanes<Spacing, span>(values, combine);
  if constexpr (span > 32) {
    constexpr int warps = span / 32;
    __shared__ T partial[Count][Threads / 32][Spacing];
    const int warp = threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (lane < Spacing) {
        partial[i][warp][lane] = values[i];
      }
      values[i] = identity;
    }
    __syncthreads();
    for (int peer = lane / Spacing; peer < warps; peer += 32 / Spacing) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        values[i] = combine(values[i], partial[i][warp / warps * warps + peer][lane % Spacing]);
      }
    }
    across_lanes<Spacing, span>(values, combine);
  }
}

__device__ __noinline__ inline void raise_fault(FaultRecord* record, int site, int kind,
                                                long long found, long long limit) {
  if (*static_cast<volatile int*>(&record->kind) == 0 && atomicCAS(&record->kind, 0, kind) == 0) {
    record->site = site;
    record->found = found;
    record->limit = limit;
  }
}
