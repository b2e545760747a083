#if defined(__x86_64__)

#define HWY_BASELINE_TARGETS HWY_AVX3
#include "backends/cpu/kernels/table.hpp"
#include "backends/cpu/kernels/vector.hpp"

namespace offramp::cpu {

const Kernels& avx512_kernels() {
  static constexpr Kernels table = HWY_NAMESPACE::make_table<HWY_NAMESPACE::Vector>("avx512");
  return table;
}

}  // namespace offramp::cpu

#endif
