#pragma once

#include "platform/thread_pool.hpp"
#include "toolkits/gpu/host/constants.hpp"
#include "toolkits/gpu/host/plan.hpp"
#include "toolkits/gpu/loop_ir/schedule.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/passes/partition.hpp"

namespace offramp::gpu {

/// Whether a kernel has enough results to take longer than its launch.
bool is_large(const Kernel& kernel);

/// Walks a partition at one shape, gives its tensors memory, and collects its steps. A back end
/// derives from it to give the routes.
class PlanBuilder : public StepSink {
 public:
  /// Gives the code of a route. `bake_sizes` is as for `print`.
  using Generator = std::function<std::any(const Kernel&, const Schedule&, bool bake_sizes)>;

  /// Lists the routes of a step. It may not use the site, and may run on any thread.
  using Proposal = std::function<std::vector<Route>()>;

  /// With a `pool`, its threads list the steps' routes once all nodes have been lowered. Without,
  /// each step's are listed at once, so `loop_routes` may ask for `sources`.
  PlanBuilder(const FusedGraph& partition, Constants& constants, ThreadPool* pool = nullptr)
      : partition_(&partition), constants_(&constants), pool_(pool) {}

  /// Lowers every node. Blocks of the arena start at multiples of `alignment`. The steps read
  /// constants that have yet to be flushed.
  Plan build(const Bindings& bindings, std::size_t alignment,
             std::size_t largest_buffer = SIZE_MAX) &&;

  const FusedGraph& partition() const { return *partition_; }
  /// The nodes of the model that the step being made is credited to.
  const ir::Sources& sources() const { return sources_; }

  void add_step(std::string name, std::vector<Route> routes, bool is_worth_timing = true);
  void add_step(std::string name, Proposal propose, bool is_worth_timing = true);
  void launch(std::string name, Kernel kernel) final;
  View constant(ir::ValueId value, const AxisOrder& order, DType dtype) final;
  View table(const Tensor& tensor) final;
  View derived_constant(const std::string& name, const Shape& shape, const AxisOrder& order,
                        DType dtype, const std::function<Tensor()>& make) final;

  /// The ways to run a kernel in the loop IR. Their names start with `name`.
  virtual std::vector<Route> loop_routes(const std::string& name, Kernel kernel) const = 0;

 protected:
  /// One for each schedule, and reserves if the sizes may change.
  std::vector<Route> scheduled_routes(const std::string& name, Kernel kernel,
                                      std::span<const Schedule> schedules,
                                      const Generator& generate) const;

 private:
  /// As `find_lowering`, with the back end's own lowerings.
  virtual std::variant<Lowering, std::string> lowering_of(const ir::Node& node) const = 0;

  void set_routes(Step& step, std::vector<Route> routes) const;
  void lower_node(const ir::Node& node, device::LayoutPlanner& planner);
  std::shared_ptr<Buffer> constant_buffer(ir::ValueId value, const AxisOrder& order, DType dtype);

  const FusedGraph* partition_;
  Constants* constants_;
  ThreadPool* pool_;
  Plan plan_;
  /// With the positions of their steps.
  std::vector<std::pair<std::size_t, Proposal>> proposals_;
  ir::Sources sources_;
  std::int64_t elements_ = 0;
};

}  // namespace offramp::gpu
