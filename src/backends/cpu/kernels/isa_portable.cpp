// Whatever every processor of the target has: NEON, WebAssembly SIMD, SSE2, or plain floats. The
// wider x86 sets have their own files, and register tiles need vectors of a known size.
#define HWY_DISABLED_TARGETS \
  (((HWY_AVX2 << 1) - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#include "backends/cpu/kernels/bfloat16.hpp"
#include "backends/cpu/kernels/table.hpp"
#include "backends/cpu/kernels/vector.hpp"

namespace offramp::cpu {

const Kernels& portable_kernels() {
  static constexpr Kernels table = HWY_NAMESPACE::make_table<HWY_NAMESPACE::Vector>("portable");
  return table;
}

#if HWY_ARCH_ARM_A64
const BFloat16Kernels& neon_bfloat16_kernels() {
  return HWY_NAMESPACE::bfloat16_table<HWY_NAMESPACE::Vector, HWY_NAMESPACE::PairProducts>;
}
#endif

}  // namespace offramp::cpu
