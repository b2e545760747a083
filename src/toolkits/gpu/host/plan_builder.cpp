#include "toolkits/gpu/host/plan_builder.hpp"

#include "support/fail.hpp"
#include "tensor/dtype.hpp"

namespace offramp::gpu {

device::Location Places::add_buffer(std::shared_ptr<const Buffer> buffer) {
  buffers_.push_back(std::move(buffer));
  return {.block = -1 - static_cast<int>(buffers_.size())};
}

device::Region Places::resolve(device::Location location,
                               const device::Arguments& arguments) const {
  if (location.block < -1) {
    return {buffers_[-2 - location.block].get(), static_cast<std::size_t>(location.offset)};
  }
  return layout.resolve(location, arguments);
}

void PlanBuilder::build(const Bindings& bindings, std::size_t alignment) {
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
    if (!planner.try_alias(node)) {
      lower_node(node, planner);
    }
  }
  sources_ = {};
  places_->layout = planner.finish();
}

void PlanBuilder::lower_node(const ir::Node& node, device::LayoutPlanner& planner) {
  Site site(partition_->graph, node, planner, *this);
  const Shape shape = site.output_shape();
  const auto found = lowering_of(node);
  if (const auto* reason = std::get_if<std::string>(&found)) {
    fail<device::CompileError>("{}: {}", describe(node), *reason);
  }
  if (element_count(shape) == 0) {
    site.result(row_major(static_cast<int>(shape.size())));
  } else {
    std::get<Lowering>(found)(site);
  }
  planner.end_step();
}

void PlanBuilder::launch(std::string name, Kernel kernel) {
  if (kernel.parallel_positions() > 0) {
    add_kernel(std::move(name), std::move(kernel));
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
          places_->add_buffer(constant_buffer(value, order, dtype))};
}

View PlanBuilder::derived_constant(const std::string& name, const Shape& shape,
                                   const AxisOrder& order, DType dtype,
                                   const std::function<Tensor()>& make) {
  return {dtype, shape, dense_strides(shape, order),
          places_->add_buffer(constants_->find_or_add(name, order, dtype, make))};
}

View PlanBuilder::table(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), dense_strides(tensor.shape()),
          places_->add_buffer(constants_->add(tensor, row_major(tensor.rank()), tensor.dtype()))};
}

PortSizes PortSizes::of(const ir::Graph& graph, const Bindings& bindings) {
  const auto sizes_of = [&](const std::vector<ir::Port>& ports) {
    std::vector<std::size_t> sizes;
    for (const ir::Port& port : ports) {
      const ir::Type& type = graph.type(port.value);
      sizes.push_back(storage_size(type.dtype, element_count(bindings(type.shape))));
    }
    return sizes;
  };
  return {sizes_of(graph.inputs()), sizes_of(graph.outputs())};
}

}  // namespace offramp::gpu
