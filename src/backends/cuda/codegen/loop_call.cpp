#include "backends/cuda/codegen/loop_call.hpp"

#include <algorithm>

#include "backends/cuda/codegen/dialect.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

bool stores_only_narrow_floats(const gpu::Kernel& kernel) {
  return std::ranges::all_of(kernel.accesses(), [](const gpu::Access& access) {
    return !access.is_store || gpu::arithmetic_type(access.dtype) != access.dtype;
  });
}

Argument index_argument(const gpu::Kernel& kernel, std::int64_t value) {
  return kernel.needs_wide_indices() ? Argument::of(value) : Argument::of(static_cast<int>(value));
}

/// Threads past the last item redo it without storing, because a group's barriers need them all.
constexpr const char* loop_source = R"(#include "scalar.cuh"
using index_t = {index};
extern "C" __global__ void __launch_bounds__({threads}) kernel({parameters}, index_t items) {{
  const index_t own = static_cast<index_t>(blockIdx.x) * ({threads} / {group}) +
                      threadIdx.x / ({group} * {spacing}) * {spacing} + threadIdx.x % {spacing};
  const index_t item[] = {{own < items ? own : items - 1}};
  const bool active[] = {{own < items}};
  const index_t member = threadIdx.x / {spacing} % {group};
  wait_for_previous_kernel();
{body}}}
)";

}  // namespace

Fragment print_fragment(const gpu::Kernel& kernel, const gpu::Schedule& schedule,
                        const gpu::PrintOptions& options) {
  gpu::Body body = print(kernel, schedule, Dialect(stores_only_narrow_floats(kernel)), options);
  std::vector<std::string> parameters;
  std::vector<Argument> arguments;
  // No pointer is __restrict__, which would let loads move above the wait for the previous kernel.
  for (const gpu::Access& access : kernel.accesses()) {
    parameters.push_back(fmt::format("{}{}* buffer{}", access.is_store ? "" : "const ",
                                     type_name(access.dtype), parameters.size()));
    arguments.push_back(Argument::pointer(access.location));
  }
  for (std::size_t i = 0; i < body.sizes.size(); ++i) {
    parameters.push_back(fmt::format("index_t size{}", i));
    arguments.push_back(index_argument(kernel, body.sizes[i]));
  }
  if (kernel.checks_data()) {
    parameters.emplace_back("FaultRecord* faults, int site");
    arguments.push_back({Argument::Kind::Faults});
    arguments.push_back({Argument::Kind::FaultSite});
  }
  return {std::move(body.text), join(parameters), std::move(arguments)};
}

KernelCall loop_call(const gpu::Kernel& kernel, const gpu::Schedule& schedule, bool bake_sizes) {
  Fragment fragment = print_fragment(kernel, schedule, {.bake_sizes = bake_sizes});
  fragment.arguments.push_back(index_argument(kernel, schedule.items));
  return {fmt::format(fmt::runtime(loop_source),
                      fmt::arg("index", kernel.needs_wide_indices() ? "long long" : "int"),
                      fmt::arg("threads", schedule.workgroup), fmt::arg("group", schedule.group),
                      fmt::arg("spacing", schedule.spacing),
                      fmt::arg("parameters", fragment.parameters), fmt::arg("body", fragment.body)),
          std::move(fragment.arguments), schedule.workgroups(), schedule.workgroup};
}

}  // namespace offramp::cuda
