#pragma once

#include "backends/cuda/lowering/lower.hpp"
#include "kernelgen/site.hpp"

namespace offramp::cuda {

/// Collects the steps of a Plan as nodes are lowered.
class PlanBuilder final : public kernelgen::Target {
 public:
  PlanBuilder(const Partition& partition, Constants& constants)
      : partition_(&partition), constants_(&constants) {}

  /// The builder of a site that it is the target of.
  static PlanBuilder& of(kernelgen::Site& site) { return static_cast<PlanBuilder&>(site.target()); }

  const Settings& settings() const { return partition_->settings; }
  /// Credits the steps that follow to these nodes of the model.
  void set_sources(const ir::Sources& sources) { sources_ = sources; }
  void add_step(std::string name, std::vector<Route> routes, bool is_worth_timing);
  Plan finish(runtime::Layout layout) &&;

  /// One route for each schedule.
  std::vector<Route> loop_routes(const std::string& name, kernelgen::Kernel kernel) const;
  /// Makes the call of a kernel under its most promising schedule.
  std::function<Call()> deferred_call(kernelgen::Kernel kernel) const;

  void launch(std::string name, kernelgen::Kernel kernel) override;
  View constant(ir::ValueId value, const AxisOrder& order, DType dtype) override;
  View table(const Tensor& tensor) override;

  std::shared_ptr<Buffer> constant_buffer(ir::ValueId value, const AxisOrder& order, DType dtype);
  /// A constant of `shape` that `make` derives from others. `name` identifies it in the partition.
  View derived_constant(const std::string& name, const Shape& shape, const AxisOrder& order,
                        DType dtype, const std::function<Tensor()>& make);

 private:
  const Partition* partition_;
  Constants* constants_;
  ir::Sources sources_;
  Plan plan_;
};

}  // namespace offramp::cuda
