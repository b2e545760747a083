#pragma once

// Storage types, and vector loads and stores. Nothing here needs a header of the CUDA toolkit,
// which a machine that only runs models does not have.

struct half {
  unsigned short bits;
};

struct bfloat16 {
  unsigned short bits;
};

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

template <class T>
__device__ __forceinline__ T widen(T x) {
  return x;
}

__device__ __forceinline__ float widen(half x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}

__device__ __forceinline__ float widen(bfloat16 x) {
  return __uint_as_float(static_cast<unsigned>(x.bits) << 16);
}

/// Rounds to nearest even.
template <class Stored, class T>
__device__ __forceinline__ Stored narrow(T x) {
  if constexpr (same<Stored, half>) {
    half result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(static_cast<float>(x)));
    return result;
  } else if constexpr (same<Stored, bfloat16>) {
    bfloat16 result;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(static_cast<float>(x)));
#else
    const unsigned bits = __float_as_uint(static_cast<float>(x));
    result.bits = x != x ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
#endif
    return result;
  } else {
    return x;
  }
}

template <class T, int Width>
struct alignas(sizeof(T) * Width) Vector {
  T at[Width];
};

/// The built-in type that moves so many bytes in one instruction.
template <int Bytes>
struct Word;
template <>
struct Word<1> {
  using Type = unsigned char;
};
template <>
struct Word<2> {
  using Type = unsigned short;
};
template <>
struct Word<4> {
  using Type = unsigned;
};
template <>
struct Word<8> {
  using Type = uint2;
};
template <>
struct Word<16> {
  using Type = uint4;
};

template <int Width, class T>
__device__ __forceinline__ Vector<T, Width> load(const T* from, bool only_if = true) {
  using Bits = typename Word<sizeof(T) * Width>::Type;
  Bits bits = {};
  if (only_if) {
    bits = *reinterpret_cast<const Bits*>(from);
  }
  Vector<T, Width> vector;
  memcpy(&vector, &bits, sizeof bits);
  return vector;
}

template <class T, class... Values>
__device__ __forceinline__ void store(T* to, Values... values) {
  using Bits = typename Word<sizeof(T) * sizeof...(Values)>::Type;
  const Vector<T, sizeof...(Values)> vector = {{narrow<T>(values)...}};
  Bits bits;
  memcpy(&bits, &vector, sizeof bits);
  *reinterpret_cast<Bits*>(to) = bits;
}

/// From compute capability 9.0 on, a kernel starts while the one before it still runs. Until it has
/// waited it may read only constants and write nothing. Every kernel waits, even one with no
/// inputs, because the kernel after it relies on all earlier ones having ended.
///
/// The next kernel is let in only after the wait. Letting a whole queue of them in made
/// EfficientNet-B0 10% slower at batch 1 on an H100.
__device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}
