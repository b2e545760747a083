#pragma once

#include "backends/cpu/kernels/gemm.hpp"
#include "backends/cpu/kernels/vector.hpp"

// Products of bfloat16 factors. A pair of them takes the place of a float, so the tiles are those
// of floats over half the depth.

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

struct PairProducts {
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return sums;
  }
};

#elif HWY_ARCH_ARM_A64

#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
#define OFFRAMP_ALLOW_BF16 ""
#else
#define OFFRAMP_ALLOW_BF16 ".arch armv8.2-a+crypto+bf16\n\t"
#endif

struct PairProducts {
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sums) {
    asm(OFFRAMP_ALLOW_BF16 "bfdot %0.4s, %1.8h, %2.8h"
        : "+w"(sums.raw.raw)
        : "w"(a.raw.raw), "w"(b.raw.raw));
    return sums;
  }
};

#endif

template <class V>
void round_to_bfloat16(const float* from, Index count, std::byte* to) {
  // Compilers vectorise a loop of a known length.
  constexpr int at_once = 2 * V::lanes;
  std::uint16_t bits[at_once];
  Index done = 0;
  for (; done + at_once <= count; done += at_once) {
    for (int i = 0; i < at_once; ++i) {
      bits[i] = bfloat16_bits(from[done + i]);
    }
    std::memcpy(to + 2 * done, bits, sizeof(bits));
  }
  for (; done < count; ++done) {
    bits[0] = bfloat16_bits(from[done]);
    std::memcpy(to + 2 * done, bits, 2);
  }
}

template <class V, class Rule>
inline constexpr BFloat16Kernels bfloat16_table{multiply_panel<V, Rule>, round_to_bfloat16<V>};

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
