#pragma once

#include "toolkits/gpu/host/constants.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/passes/partition.hpp"

namespace offramp::gpu {

/// Where the tensors of a partition lie at one shape.
class Places {
 public:
  device::Layout layout;

  /// Makes memory that the layout does not know of addressable, and keeps it alive.
  device::Location add_buffer(std::shared_ptr<const Buffer> buffer);
  device::Region resolve(device::Location location, const device::Arguments& arguments) const;

 private:
  /// Their block numbers count down from -2.
  std::vector<std::shared_ptr<const Buffer>> buffers_;
};

/// Walks a partition at one shape and gives its tensors memory. A back end derives from it to
/// collect the steps.
class PlanBuilder : public StepSink {
 public:
  /// The steps will read constants that have yet to be flushed.
  PlanBuilder(const Partition& partition, Constants& constants, Places& places)
      : partition_(&partition), constants_(&constants), places_(&places) {}

  /// Lowers every node. Blocks of the arena start at multiples of `alignment`.
  void build(const Bindings& bindings, std::size_t alignment);

  const Partition& partition() const { return *partition_; }
  /// The nodes of the model that the step being made is credited to.
  const ir::Sources& sources() const { return sources_; }

  void launch(std::string name, Kernel kernel) final;
  View constant(ir::ValueId value, const AxisOrder& order, DType dtype) final;
  View table(const Tensor& tensor) final;
  /// A constant of `shape` that `make` derives from others. `name` identifies it in the partition.
  View derived_constant(const std::string& name, const Shape& shape, const AxisOrder& order,
                        DType dtype, const std::function<Tensor()>& make);

 private:
  /// Appends the step of a kernel that has results.
  virtual void add_kernel(std::string name, Kernel kernel) = 0;
  /// As `find_lowering`, with the back end's own lowerings.
  virtual std::variant<Lowering, std::string> lowering_of(const ir::Node& node) const = 0;

  void lower_node(const ir::Node& node, device::LayoutPlanner& planner);
  std::shared_ptr<Buffer> constant_buffer(ir::ValueId value, const AxisOrder& order, DType dtype);

  const Partition* partition_;
  Constants* constants_;
  Places* places_;
  ir::Sources sources_;
};

/// The bytes of each input and output of a partition at one shape.
struct PortSizes {
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> outputs;

  static PortSizes of(const ir::Graph& graph, const Bindings& bindings);
};

}  // namespace offramp::gpu
