#pragma once

#include "toolkits/gpu/host/tuning.hpp"
#include "toolkits/gpu/shader/kernel.hpp"

namespace offramp::shader {

/// Chooses a route for each step. One thread uses it at a time.
class Tuner {
 public:
  explicit Tuner(Gpu& gpu) : gpu_(&gpu), cache_(gpu.identity()) {}

  /// A step that has never been timed is timed if `may_time`, and otherwise takes its first route.
  std::vector<StepRoute> choose(const Plan& plan, const gpu::PortSizes& ports, bool may_time);

 private:
  Gpu* gpu_;
  gpu::TuningCache cache_;
};

}  // namespace offramp::shader
