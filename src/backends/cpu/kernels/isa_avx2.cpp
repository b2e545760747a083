#if defined(__x86_64__)

#define HWY_BASELINE_TARGETS HWY_AVX2
#include "backends/cpu/kernels/table.hpp"
#include "backends/cpu/kernels/vector.hpp"

namespace offramp::cpu {

const Kernels& avx2_kernels() {
  static constexpr Kernels table = HWY_NAMESPACE::make_table<HWY_NAMESPACE::Vector>("avx2");
  return table;
}

}  // namespace offramp::cpu

#endif
