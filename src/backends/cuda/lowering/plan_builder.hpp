#pragma once

#include "backends/cuda/lowering/lower.hpp"

namespace offramp::cuda {

/// Collects the steps of a Plan as nodes are lowered.
class PlanBuilder final : public gpu::PlanBuilder {
 public:
  PlanBuilder(const gpu::Partition& partition, Constants& constants, Plan& plan,
              const Settings& settings)
      : gpu::PlanBuilder(partition, constants, plan), settings_(&settings), plan_(&plan) {}

  /// The builder of a site that it is the target of.
  static PlanBuilder& of(gpu::Site& site) { return static_cast<PlanBuilder&>(site.target()); }

  const Settings& settings() const { return *settings_; }
  void add_step(std::string name, std::vector<Route> routes, bool is_worth_timing);

  /// One route for each schedule.
  std::vector<Route> loop_routes(const std::string& name, gpu::Kernel kernel) const;
  /// Makes the call of a kernel under its most promising schedule.
  std::function<Call()> deferred_call(gpu::Kernel kernel) const;

 private:
  void add_kernel(std::string name, gpu::Kernel kernel) override;
  std::variant<gpu::Lowering, std::string> lowering_of(const ir::Node& node) const override {
    return find_lowering(partition().graph, node);
  }

  const Settings* settings_;
  Plan* plan_;
};

}  // namespace offramp::cuda
