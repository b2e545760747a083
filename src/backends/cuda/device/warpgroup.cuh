#pragma once

#include "tensor_core.cuh"

// The products of compute capability 9.0, which four warps make together and in the background.
// Their sums lie as those of `multiply_add` do, with 16 rows in each warp. The instruction names
// every register, so the host prints a `start_product` for each width that a kernel needs.

/// Describes a matrix in shared memory that is made of blocks of 8 rows by 16 bytes. The strides
/// lead to the next block along the depth, and across it.
__device__ __forceinline__ unsigned long long describe_blocks(unsigned start, unsigned along,
                                                              unsigned across) {
  return (start & 0x3ffff) >> 4 | along >> 4 << 16 |
         static_cast<unsigned long long>(across >> 4) << 32;
}

/// The same for rows of 128 bytes whose chunks are permuted, from a multiple of 1,024 bytes on.
__device__ __forceinline__ unsigned long long describe_swizzled(unsigned start,
                                                                unsigned to_next_block = 16,
                                                                unsigned to_next_rows = 1024) {
  return describe_blocks(start, to_next_block, to_next_rows) | 1ull << 62;
}

/// Lets products see what this thread has written to shared memory.
__device__ __forceinline__ void publish_to_products() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// The compiler does not know that a product works on registers after it has been started. This
/// keeps it from moving their other uses past this point.
__device__ __forceinline__ void pin(float& x) {
  asm volatile("" : "+f"(x)::"memory");
}
__device__ __forceinline__ void pin(unsigned& x) {
  asm volatile("" : "+r"(x)::"memory");
}
template <class T, int Count>
__device__ __forceinline__ void pin(T (&all)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    pin(all[i]);
  }
}

/// Must come between any other use of a product's registers and its start.
__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the last `Pending` commits.
template <int Pending>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
