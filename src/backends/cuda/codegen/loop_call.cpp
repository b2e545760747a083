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

Argument index_argument(bool is_wide, std::int64_t value) {
  return is_wide ? Argument::of(value) : Argument::of(static_cast<int>(value));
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
  std::string parameters;
  std::vector<Argument> arguments;
  arguments.reserve(kernel.accesses().size() + body.sizes.size() + 3);
  // No pointer is __restrict__, which would let loads move above the wait for the previous kernel.
  for (const gpu::Access& access : kernel.accesses()) {
    parameters.append(access.is_store ? ", " : ", const ").append(type_name(access.dtype));
    parameters.append("* buffer").append(std::to_string(arguments.size()));
    arguments.push_back(Argument::pointer(access.location));
  }
  const bool is_wide = kernel.needs_wide_indices();
  for (std::size_t i = 0; i < body.sizes.size(); ++i) {
    parameters.append(", index_t size").append(std::to_string(i));
    arguments.push_back(index_argument(is_wide, body.sizes[i]));
  }
  if (kernel.checks_data()) {
    parameters.append(", FaultRecord* faults, int site");
    arguments.push_back({Argument::Kind::Faults});
    arguments.push_back({Argument::Kind::FaultSite});
  }
  return {std::move(body.text), parameters.erase(0, 2), std::move(arguments)};
}

KernelCall loop_call(const gpu::Kernel& kernel, const gpu::Schedule& schedule, bool bake_sizes) {
  Fragment fragment = print_fragment(kernel, schedule, {.bake_sizes = bake_sizes});
  fragment.arguments.push_back(index_argument(kernel.needs_wide_indices(), schedule.items));
  return {fmt::format(fmt::runtime(loop_source),
                      fmt::arg("index", kernel.needs_wide_indices() ? "long long" : "int"),
                      fmt::arg("threads", schedule.workgroup), fmt::arg("group", schedule.group),
                      fmt::arg("spacing", schedule.spacing),
                      fmt::arg("parameters", fragment.parameters), fmt::arg("body", fragment.body)),
          std::move(fragment.arguments), schedule.workgroups(), schedule.workgroup};
}

}  // namespace offramp::cuda
