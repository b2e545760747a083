#if defined(__x86_64__)

#define HWY_BASELINE_TARGETS HWY_AVX3
#include "backends/cpu/kernels/bfloat16.hpp"

namespace offramp::cpu {

const BFloat16Kernels& avx512_bfloat16_kernels() {
  return HWY_NAMESPACE::bfloat16_table<HWY_NAMESPACE::Vector, HWY_NAMESPACE::PairProducts>;
}

}  // namespace offramp::cpu

#endif
