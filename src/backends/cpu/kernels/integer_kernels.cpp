#include "backends/cpu/kernels/integer_kernels.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "platform/machine.hpp"

namespace offramp::cpu {
namespace {

#if defined(__x86_64__)
/// Older compilers' `__builtin_cpu_supports` does not know this one.
bool has_avx_vnni() {
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(7, 1, &words[0], &words[1], &words[2], &words[3]) != 0 &&
         (words[0] & bit_AVXVNNI) != 0;
}
#endif

std::vector<const IntegerKernels*> find_supported() {
  std::vector<const IntegerKernels*> tables;
#if defined(__x86_64__)
  for (const Kernels* kernels : supported_kernels()) {
    if (!kernels->name.starts_with("avx")) {
      continue;
    }
    const bool is_wide = kernels->name == "avx512";
    const auto table = is_wide ? avx512_integer_kernels : avx2_integer_kernels;
    if (is_wide ? __builtin_cpu_supports("avx512vnni") != 0 : has_avx_vnni()) {
      tables.push_back(&table(true));
    }
    tables.push_back(&table(false));
  }
#elif defined(__aarch64__)
  if (has_arm_dot_products()) {
    tables.push_back(&neon_dot_integer_kernels());
  }
#endif
  tables.push_back(&portable_integer_kernels());
  return tables;
}

}  // namespace

std::vector<const IntegerKernels*> supported_integer_kernels() {
  static const std::vector<const IntegerKernels*> tables = find_supported();
  return tables;
}

const IntegerKernels& integer_kernels_for(const Kernels& kernels) {
  for (const IntegerKernels* table : supported_integer_kernels()) {
    if (table->isa == kernels.name) {
      return *table;
    }
  }
  return portable_integer_kernels();
}

}  // namespace offramp::cpu
