#pragma once

// What the kernels of attention share.

/// Stands for the mask's element type where there is none.
struct NoMask {};

__device__ __forceinline__ float minus_infinity() {
  return __uint_as_float(0xff800000);
}

__device__ __forceinline__ float quick_exp(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504f));
  return result;
}
