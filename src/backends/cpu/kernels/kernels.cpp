#include "backends/cpu/kernels/kernels.hpp"

#include "platform/machine.hpp"

namespace offramp::cpu {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> tables;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    tables.push_back(&avx512_kernels());
  }
  if (avx2) {
    tables.push_back(&avx2_kernels());
  }
  if (__builtin_cpu_supports("sse4.2")) {
    tables.push_back(&sse4_kernels());
  }
#endif
  tables.push_back(&portable_kernels());
  return tables;
}

const BFloat16Kernels* bfloat16_kernels_for([[maybe_unused]] const Kernels& kernels) {
#if defined(__x86_64__)
  const bool fits = kernels.name == "avx512" && __builtin_cpu_supports("avx512bf16");
  return fits ? &avx512_bfloat16_kernels() : nullptr;
#elif defined(__aarch64__)
  return &kernels == &portable_kernels() && has_arm_bfloat16() ? &neon_bfloat16_kernels() : nullptr;
#else
  return nullptr;
#endif
}

}  // namespace offramp::cpu
