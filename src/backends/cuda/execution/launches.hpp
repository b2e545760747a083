#pragma once

#include <vector>

#include "backends/cuda/execution/modules.hpp"
#include "backends/cuda/nvidia/library_plan.hpp"
#include "toolkits/gpu/host/tuner.hpp"

namespace offramp::cuda {

/// One route of a step, ready to be enqueued by any thread.
class Launches final : public gpu::CompiledStep {
 public:
  /// One for each algorithm that is asked for and that the route's library has, or just one if it
  /// uses none. They work once `modules` has been built. The context must be current.
  static gpu::CompiledSteps prepare(gpu::StepCompiler::Request& request, const Gpu& gpu,
                                    Modules& modules, DnnHandle& dnn);

  /// Whether the GPU can hold the kernels' clusters, which a slice of one may not.
  bool fits() const;
  /// `faults` is the stream's FaultRecord.
  void enqueue(const LaunchFrame& frame, const void* faults) const;

 private:
  struct OwnKernel {
    const Module* module;
    /// Without its source.
    KernelCall call;
  };

  void launch(const OwnKernel& kernel, const LaunchFrame& frame, const void* faults) const;

  std::shared_ptr<const LibraryPlan> library_;
  std::size_t kernels_before_library_ = 0;
  std::vector<OwnKernel> kernels_;
  int fault_site_ = 0;
  bool overlaps_ = false;
};

}  // namespace offramp::cuda
