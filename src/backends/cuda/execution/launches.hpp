#pragma once

#include <string>
#include <vector>

#include "backends/cuda/execution/modules.hpp"
#include "backends/cuda/execution/stream.hpp"
#include "backends/cuda/lowering/plan.hpp"

namespace offramp::cuda {

/// The memory and stream of one run of a plan. Its context is current.
struct Run {
  Run(Stream& stream, const Plan& plan, const device::Arguments& arguments);

  Stream* stream;
  Frame frame;
};

/// Where the libraries' workspace starts in the scratch memory: after the plan's arena.
std::size_t workspace_offset(const Plan& plan);

/// One route of a step, ready to be enqueued by any thread.
class Launches {
 public:
  /// One for each of the best `count` algorithms of the route's library, or just one if it uses
  /// none. They work once `modules` has been built. The stream's context must be current.
  static std::vector<Launches> prepare(const Step& step, const Route& route, std::size_t count,
                                       Modules& modules, Stream& stream);

  const device::StepInfo& info() const { return info_; }
  std::size_t workspace_bytes() const { return library_ ? library_->workspace_bytes() : 0; }
  void enqueue(const Run& run) const;

 private:
  struct OwnKernel {
    const Module* module;
    /// Without its source.
    KernelCall call;
  };

  void launch(const OwnKernel& kernel, const Run& run) const;

  device::StepInfo info_;
  std::shared_ptr<const LibraryPlan> library_;
  std::size_t kernels_before_library_ = 0;
  std::vector<OwnKernel> kernels_;
  int fault_site_ = 0;
};

}  // namespace offramp::cuda
