#include "backends/cuda/lowering/plan_builder.hpp"

#include "backends/cuda/codegen/loop_call.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

/// Below this many results a kernel takes as long as its launch, however it is scheduled.
constexpr std::int64_t many_results = 16384;

bool is_large(const gpu::Kernel& kernel) {
  return kernel.parallel_positions() >= many_results;
}

}  // namespace

void PlanBuilder::add_step(std::string name, std::vector<Route> routes, bool is_worth_timing) {
  plan_->steps.push_back({std::move(name), sources(), std::move(routes), is_worth_timing});
}

std::vector<Route> PlanBuilder::loop_routes(const std::string& name, gpu::Kernel kernel) const {
  // Only windows have enough index arithmetic to repay a compilation for every shape.
  const bool bake_sizes =
      partition().is_static && is_large(kernel) && !kernel.axes(gpu::AxisRole::Unrolled).empty();
  const auto schedules = propose_schedules(kernel, settings().architecture.hardware());
  const auto shared = std::make_shared<const gpu::Kernel>(std::move(kernel));
  std::vector<Route> routes;
  for (const gpu::Schedule& schedule : schedules) {
    const std::string shape = fmt::format("{}{}x{} per thread", name.empty() ? "" : name + " ",
                                          schedule.tile, schedule.lanes);
    routes.push_back({schedules.size() > 1 ? shape : name,
                      [=] { return std::vector<Call>{loop_call(*shared, schedule, bake_sizes)}; }});
  }
  return routes;
}

std::function<Call()> PlanBuilder::deferred_call(gpu::Kernel kernel) const {
  return [route = loop_routes("", std::move(kernel)).front()] { return route.calls().front(); };
}

void PlanBuilder::add_kernel(std::string name, gpu::Kernel kernel) {
  const bool is_worth_timing = is_large(kernel);
  add_step(std::move(name), loop_routes("", std::move(kernel)), is_worth_timing);
}

}  // namespace offramp::cuda
