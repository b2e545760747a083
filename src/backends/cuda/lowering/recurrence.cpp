#include "toolkits/gpu/passes/recurrence.hpp"

#include <algorithm>

#include "backends/cuda/codegen/dialect.hpp"
#include "backends/cuda/lowering/routes.hpp"
#include "support/checked.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::cuda {
namespace {

using gpu::Recurrence;

/// These mirror device/recurrence.cuh.
constexpr int units_per_block = 32;
constexpr int threads_per_unit = 8;
constexpr int samples_per_cluster = 8;

constexpr const char* recurrence_source = R"(#include "recurrence.cuh"
extern "C" __global__ void __launch_bounds__({threads})
kernel(const RecurrenceShape shape, const {input}* projected, const {type}* weights,
       const float* reset_bias, const long long* lengths, const {state}* state,
       const {memory}* memory, {out}* out) {{
  recurrence<{gates}, {hidden}>(shape, projected, weights, reset_bias, lengths, state, memory, out);
}}
)";

bool fits_registers(const gpu::Site& site, const Architecture& architecture) {
  const auto& [layer, factor_type] = site.op<Recurrence>();
  const Shape shape = site.output_shape();
  const bool is_usual =
      (layer.kind == ir::RecurrentKind::Lstm || layer.kind == ir::RecurrentKind::GruResetAfter) &&
      layer.clip == HUGE_VAL && !layer.couples_gates && !layer.rounds_state &&
      !site.has_input(Recurrence::Peepholes);
  return is_usual && bit_width(factor_type) == 16 && architecture.has_tensor_cores() &&
         shape[3] <= (architecture.has_clusters() ? 512 : 128) &&
         std::ranges::max(shape) < INT32_MAX;
}

Strides4 four_strides(const std::optional<View>& view) {
  Strides4 strides{};
  if (view) {
    std::ranges::copy(view->strides, std::begin(strides.at));
  }
  return strides;
}

}  // namespace

void lower_recurrence(gpu::Site& site) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const Architecture& architecture = builder.settings().architecture;
  if (!fits_registers(site, architecture)) {
    gpu::lower_recurrence(site);
    return;
  }
  const auto& [layer, factor_type] = site.op<Recurrence>();
  const std::optional<View> projected = site.optional_input(Recurrence::Projected);
  const std::optional weights = site.input(Recurrence::Weights, row_major(3), factor_type);
  const std::optional<View> bias =
      site.has_input(Recurrence::ResetBias)
          ? std::optional(site.input(Recurrence::ResetBias, row_major(2), DType::Float32))
          : std::nullopt;
  const std::optional<View> lengths = site.optional_input(Recurrence::Lengths);
  const std::optional<View> state = site.optional_input(Recurrence::State);
  const std::optional<View> memory = site.optional_input(Recurrence::Memory);
  const std::optional out = site.result(row_major(4), device::LayoutPlanner::Gaps::Forbidden).view;
  const Shape& shape = out->shape;
  const auto hidden = static_cast<int>(round_up(shape[3], units_per_block));

  KernelCall call;
  call.cluster = architecture.has_clusters() ? hidden / units_per_block : 1;
  call.blocks = shape[1] * divide_up(shape[2], samples_per_cluster);
  call.threads = hidden * threads_per_unit / call.cluster;
  call.shared_bytes = 2 * samples_per_cluster * (hidden + 8) * 2;
  const auto type_of = [](const std::optional<View>& view) {
    return type_name(view ? view->dtype : DType::Float32);
  };
  call.source = fmt::format(fmt::runtime(recurrence_source), fmt::arg("threads", call.threads),
                            fmt::arg("input", type_of(projected)),
                            fmt::arg("type", type_of(weights)), fmt::arg("state", type_of(state)),
                            fmt::arg("memory", type_of(memory)), fmt::arg("out", type_of(out)),
                            fmt::arg("gates", layer.gate_count()), fmt::arg("hidden", hidden));
  call.arguments = {Argument::of(RecurrenceShape{
      static_cast<int>(projected->shape[0]), static_cast<int>(shape[2]), static_cast<int>(shape[1]),
      static_cast<int>(shape[3]), layer.runs_backwards(0) ? 1 : 0, four_strides(projected),
      four_strides(weights), four_strides(bias), four_strides(lengths), four_strides(state),
      four_strides(memory)})};
  for (const std::optional<View>& view : {projected, weights, bias, lengths, state, memory, out}) {
    call.arguments.push_back(view ? Argument::pointer(view->location)
                                  : Argument::of(std::uint64_t{0}));
  }
  builder.add_step("recurrence", {{"in registers", [call] { return Calls{call}; }}});
}

}  // namespace offramp::cuda
