#include "backends/cuda/codegen/warpgroup.hpp"

#include <tuple>
#include <vector>

#include "support/format.hpp"
#include "support/shared_cache.hpp"

namespace offramp::cuda {
namespace {

constexpr const char* product_source = R"(__device__ __forceinline__ void start_product{suffix}(
    float (&sums)[{parts}][4], {left}, unsigned long long b) {{
  asm volatile("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{type}.{type} "
               "{{{sums}}}, {a}, %{b}, 1, 1, 1, {transposes};"
               : {outputs}
               : "l"(b), {inputs});
}}
)";

std::string print_product(DType dtype, int columns, Factors factors) {
  const int count = columns / 2;
  std::vector<std::string> sums;
  std::vector<std::string> outputs;
  for (int i = 0; i < count; ++i) {
    sums.push_back(fmt::format("%{}", i));
    outputs.push_back(fmt::format(R"("+f"(sums[{}][{}]))", i / 4, i % 4));
  }
  const bool is_shared = factors == Factors::Shared;
  const bool is_transposed = factors == Factors::RightTransposed;
  const std::string a =
      is_shared ? fmt::format("%{}", count + 1)
                : fmt::format("{{%{}, %{}, %{}, %{}}}", count + 1, count + 2, count + 3, count + 4);
  return fmt::format(
      fmt::runtime(product_source), fmt::arg("suffix", is_transposed ? "_transposed" : ""),
      fmt::arg("parts", columns / 8), fmt::arg("columns", columns),
      fmt::arg("left", is_shared ? "unsigned long long a" : "const unsigned (&a)[4]"),
      fmt::arg("type", dtype == DType::Float16 ? "f16" : "bf16"), fmt::arg("sums", join(sums)),
      fmt::arg("a", a), fmt::arg("b", count),
      fmt::arg("transposes", is_shared ? "0, 0" : std::to_string(is_transposed ? 1 : 0)),
      fmt::arg("outputs", join(outputs)),
      fmt::arg("inputs",
               is_shared ? R"("l"(a))" : R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))"));
}

}  // namespace

std::string print_warpgroup_product(DType dtype, int columns, Factors factors) {
  // Every product asks again at each new shape, and the few texts are slow to print.
  static auto* const texts = new SharedCache<std::tuple<DType, int, Factors>, std::string>(256);
  return *texts->find_or_make({dtype, columns, factors},
                              [&] { return print_product(dtype, columns, factors); });
}

}  // namespace offramp::cuda
