#pragma once

#include <vector>

#include "backends/cuda/execution/launches.hpp"
#include "backends/cuda/execution/tuner.hpp"

namespace offramp::cuda {

/// A partition at one shape. Its steps are launched one by one the first time that a stream runs
/// them on some memory, and as one CUDA graph from then on, so a shape that never returns costs no
/// graph.
class Kernel final : public device::Kernel {
 public:
  Kernel(Gpu& gpu, Plan plan, PortSizes ports, std::vector<Launches> steps);

  std::size_t scratch_bytes() const override { return scratch_bytes_; }
  std::vector<device::StepInfo> steps() const override;
  void enqueue(device::Stream& stream, const device::Arguments& arguments,
               std::unique_ptr<device::KernelState>& state) const override;

 private:
  struct State;

  void enqueue_aligned(Stream& stream, const device::Arguments& arguments, State& state) const;
  void launch_steps(Stream& stream, const device::Arguments& arguments) const;
  void profile(Stream& stream, const device::Arguments& arguments) const;

  Gpu* gpu_;
  /// Only for its addresses: the steps have been dropped.
  Plan plan_;
  PortSizes ports_;
  std::vector<Launches> steps_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace offramp::cuda
