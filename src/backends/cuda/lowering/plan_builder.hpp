#pragma once

#include "backends/cuda/lowering/lower.hpp"

namespace offramp::cuda {

class PlanBuilder final : public gpu::PlanBuilder {
 public:
  PlanBuilder(const gpu::FusedGraph& partition, gpu::Constants& constants, const Settings& settings,
              ThreadPool* pool)
      : gpu::PlanBuilder(partition, constants, pool), settings_(&settings) {}

  /// The builder of a site that it is the target of.
  static PlanBuilder& of(gpu::Site& site) { return static_cast<PlanBuilder&>(site.target()); }

  const Settings& settings() const { return *settings_; }

  int cores() const override { return settings_->architecture.multiprocessors; }
  bool multiplies_denormals() const override { return true; }
  std::vector<Route> loop_routes(const std::string& name, gpu::Kernel kernel) const override;
  /// Makes the call of a kernel under its most promising schedule.
  std::function<Call()> deferred_call(std::function<gpu::Kernel()> make) const;

 private:
  std::variant<gpu::Lowering, std::string> lowering_of(const ir::Node& node) const override;

  const Settings* settings_;
};

}  // namespace offramp::cuda
