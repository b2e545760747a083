#include "backends/cuda/lowering/plan_builder.hpp"

#include <algorithm>

#include "backends/cuda/codegen/loop_call.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

/// Below this many results a kernel takes as long as its launch, however it is scheduled.
constexpr std::int64_t many_results = 16384;

bool is_large(const kernelgen::Kernel& kernel) {
  std::int64_t results = 1;
  for (const int axis : kernel.axes(kernelgen::AxisRole::Parallel)) {
    results *= kernel.exprs()[axis].integer;
  }
  return results >= many_results;
}

}  // namespace

void PlanBuilder::add_step(std::string name, std::vector<Route> routes, bool is_worth_timing) {
  plan_.steps.push_back({std::move(name), sources_, std::move(routes), is_worth_timing});
}

Plan PlanBuilder::finish(runtime::Layout layout) && {
  plan_.layout = std::move(layout);
  return std::move(plan_);
}

std::vector<Route> PlanBuilder::loop_routes(const std::string& name,
                                            kernelgen::Kernel kernel) const {
  // Only windows have enough index arithmetic to repay a compilation for every shape.
  const bool bake_sizes = partition_->is_static && is_large(kernel) &&
                          !kernel.axes(kernelgen::AxisRole::Unrolled).empty();
  const auto schedules = propose_schedules(kernel, settings().architecture.hardware());
  const auto shared = std::make_shared<const kernelgen::Kernel>(std::move(kernel));
  std::vector<Route> routes;
  for (const kernelgen::Schedule& schedule : schedules) {
    const std::string shape = fmt::format("{}{}x{} per thread", name.empty() ? "" : name + " ",
                                          schedule.tile, schedule.lanes);
    routes.push_back({schedules.size() > 1 ? shape : name,
                      [=] { return std::vector<Call>{loop_call(*shared, schedule, bake_sizes)}; }});
  }
  return routes;
}

std::function<Call()> PlanBuilder::deferred_call(kernelgen::Kernel kernel) const {
  return [route = loop_routes("", std::move(kernel)).front()] { return route.calls().front(); };
}

void PlanBuilder::launch(std::string name, kernelgen::Kernel kernel) {
  const auto is_empty = [&](int axis) { return kernel.exprs()[axis].integer == 0; };
  if (std::ranges::none_of(kernel.axes(kernelgen::AxisRole::Parallel), is_empty)) {
    const bool is_worth_timing = is_large(kernel);
    add_step(std::move(name), loop_routes("", std::move(kernel)), is_worth_timing);
  }
}

std::shared_ptr<Buffer> PlanBuilder::constant_buffer(ir::ValueId value, const AxisOrder& order,
                                                     DType dtype) {
  return constants_->find_or_add(std::to_string(index(value)), order, dtype,
                                 [&] { return *partition_->graph.constant(value); });
}

View PlanBuilder::constant(ir::ValueId value, const AxisOrder& order, DType dtype) {
  const Shape& shape = partition_->graph.constant(value)->shape();
  return {dtype, shape, dense_strides(shape, order),
          plan_.add_buffer(constant_buffer(value, order, dtype))};
}

View PlanBuilder::derived_constant(const std::string& name, const Shape& shape,
                                   const AxisOrder& order, DType dtype,
                                   const std::function<Tensor()>& make) {
  return {dtype, shape, dense_strides(shape, order),
          plan_.add_buffer(constants_->find_or_add(name, order, dtype, make))};
}

View PlanBuilder::table(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), dense_strides(tensor.shape()),
          plan_.add_buffer(constants_->add(tensor, row_major(tensor.rank()), tensor.dtype()))};
}

}  // namespace offramp::cuda
