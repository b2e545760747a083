#include "toolkits/gpu/host/plan_builder.hpp"

#include <algorithm>
#include <utility>

#include "support/fail.hpp"
#include "tensor/dtype.hpp"

namespace offramp::gpu {

bool is_large(const Kernel& kernel) {
  return kernel.parallel_positions() >= 16384;
}

Plan PlanBuilder::build(const Bindings& bindings, std::size_t alignment,
                        std::size_t largest_buffer) && {
  const ir::Graph& graph = partition_->graph;
  device::LayoutPlanner::Hooks hooks;
  hooks.copy = [&](const View& from, const View& to) { launch("copy", copy_kernel(from, to)); };
  hooks.constant = [&](ir::ValueId value) {
    const ir::Type& type = graph.type(value);
    return device::Region{constant_buffer(value, row_major(type.rank()), type.dtype).get()};
  };
  hooks.storage_type = [&](ir::ValueId value) { return partition_->storage_types[index(value)]; };
  device::LayoutPlanner planner(graph, bindings, alignment, std::move(hooks));
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    sources_ = node.sources;
    elements_ = 0;
    if (!planner.try_alias(node)) {
      lower_node(node, planner);
    }
  }
  sources_ = {};
  elements_ = 0;
  const auto bytes_of = [&](const ir::Port& port) {
    return storage_size(graph.type(port.value).dtype, element_count(planner.shape(port.value)));
  };
  std::ranges::transform(graph.inputs(), std::back_inserter(plan_.places.input_bytes), bytes_of);
  std::ranges::transform(graph.outputs(), std::back_inserter(plan_.places.output_bytes), bytes_of);
  plan_.places.layout = planner.finish(largest_buffer);
  std::ranges::copy(plan_.places.layout.further_arenas(),
                    std::back_inserter(plan_.places.output_bytes));
  if (pool_ != nullptr) {
    Team(*pool_).run(std::ssize(proposals_), [&](std::int64_t i, int /*thread*/) {
      auto& [step, propose] = proposals_[i];
      set_routes(plan_.steps[step], std::exchange(propose, {})());
    });
  }
  return std::move(plan_);
}

void PlanBuilder::lower_node(const ir::Node& node, device::LayoutPlanner& planner) {
  Site site(partition_->graph, node, planner, *this);
  const Shape shape = site.output_shape();
  const auto found = lowering_of(node);
  if (const auto* reason = std::get_if<std::string>(&found)) {
    fail<device::CompileError>("{}: {}", describe(node), *reason);
  }
  elements_ = element_count(shape);
  if (elements_ == 0) {
    site.result(row_major(static_cast<int>(shape.size())));
    for (int i = 1; i < std::ssize(node.outputs); ++i) {
      site.further_result(i, row_major(partition_->graph.type(node.outputs[i]).rank()));
    }
  } else {
    std::get<Lowering>(found)(site);
  }
  planner.end_step();
}

void PlanBuilder::set_routes(Step& step, std::vector<Route> routes) const {
  if (partition_->is_static) {
    std::erase_if(routes, [](const Route& it) { return it.use == Route::Use::Reserve; });
  }
  step.routes = std::move(routes);
}

void PlanBuilder::add_step(std::string name, std::vector<Route> routes, bool is_worth_timing) {
  plan_.steps.push_back({std::move(name), sources_, {}, is_worth_timing, elements_});
  set_routes(plan_.steps.back(), std::move(routes));
}

void PlanBuilder::add_step(std::string name, Proposal propose, bool is_worth_timing) {
  add_step(std::move(name), pool_ != nullptr ? std::vector<Route>() : propose(), is_worth_timing);
  if (pool_ != nullptr) {
    proposals_.emplace_back(plan_.steps.size() - 1, std::move(propose));
  }
}

void PlanBuilder::launch(std::string name, Kernel kernel) {
  if (kernel.parallel_positions() > 0) {
    const bool is_worth_timing = is_large(kernel);
    add_step(
        std::move(name),
        [this, it = std::move(kernel)]() mutable { return loop_routes("", std::move(it)); },
        is_worth_timing);
  }
}

std::vector<Route> PlanBuilder::scheduled_routes(const std::string& name, Kernel kernel,
                                                 std::span<const Schedule> schedules,
                                                 const Generator& generate) const {
  // Only windows have enough index arithmetic to repay a compilation for every shape.
  const bool bake_sizes =
      partition_->is_static && is_large(kernel) && !kernel.axes(AxisRole::Unrolled).empty();
  const auto shared = std::make_shared<const Kernel>(std::move(kernel));
  std::vector<Route> routes;
  for (const Schedule& schedule : schedules) {
    routes.push_back({schedules.size() == 1
                          ? name
                          : fmt::format("{}{}x{} per thread", name.empty() ? "" : name + " ",
                                        schedule.tile, schedule.lanes),
                      [=] { return generate(*shared, schedule, bake_sizes); }});
  }
  if (!partition_->is_static) {
    for (const Schedule& schedule : reserve_schedules(*shared, schedules.front())) {
      routes.push_back(
          {name, [=] { return generate(*shared, schedule, false); }, Route::Use::Reserve});
    }
  }
  return routes;
}

std::shared_ptr<Buffer> PlanBuilder::constant_buffer(ir::ValueId value, const AxisOrder& order,
                                                     DType dtype) {
  return constants_->find_or_add(*partition_->graph.constant(value), order, dtype);
}

View PlanBuilder::constant(ir::ValueId value, const AxisOrder& order, DType dtype) {
  const Shape& shape = partition_->graph.constant(value)->shape();
  return {dtype, shape, dense_strides(shape, order),
          plan_.places.add_buffer(constant_buffer(value, order, dtype))};
}

View PlanBuilder::derived_constant(const std::string& name, const Shape& shape,
                                   const AxisOrder& order, DType dtype,
                                   const std::function<Tensor()>& make) {
  return {dtype, shape, dense_strides(shape, order),
          plan_.places.add_buffer(constants_->find_or_add(name, order, dtype, make))};
}

View PlanBuilder::table(const Tensor& tensor) {
  return {
      tensor.dtype(), tensor.shape(), dense_strides(tensor.shape()),
      plan_.places.add_buffer(constants_->add(tensor, row_major(tensor.rank()), tensor.dtype()))};
}

}  // namespace offramp::gpu
