#pragma once

#include "toolkits/gpu/shader/gpu.hpp"
#include "toolkits/gpu/shader/lower.hpp"

namespace offramp::shader {

/// A step with its route chosen and compiled.
struct CompiledStep {
  device::StepInfo info;
  /// Its shader's text is gone.
  Launch launch;
  const Program* program = nullptr;
  int fault_site = 0;

  Dispatch dispatch(const gpu::Places& places, const device::Arguments& arguments,
                    Queue& queue) const;
};

/// A route of a step.
using StepRoute = std::pair<const Step*, std::size_t>;

/// Compiles them all together.
std::vector<CompiledStep> compile_steps(Gpu& gpu, const std::vector<StepRoute>& choices);

/// Clears `waits` in each dispatch that neither reads what the ones since the last wait write, nor
/// writes what they touch.
void drop_needless_waits(std::span<const CompiledStep> steps, std::span<Dispatch> dispatches);

/// Records its steps once for each set of addresses that it meets, and replays them.
class Kernel final : public device::Kernel {
 public:
  Kernel(Gpu& gpu, gpu::Places places, gpu::PortSizes ports, std::vector<CompiledStep> steps);

  std::size_t scratch_bytes() const override { return places_.layout.scratch_bytes(); }
  std::vector<device::StepInfo> steps() const override;
  void enqueue(device::Stream& stream, const device::Arguments& arguments,
               std::unique_ptr<device::KernelState>& state) const override;

 private:
  struct State;

  void enqueue_aligned(Queue& queue, const device::Arguments& arguments, State& state) const;
  std::vector<Dispatch> dispatches(Queue& queue, const device::Arguments& arguments) const;

  Gpu* gpu_;
  gpu::Places places_;
  gpu::PortSizes ports_;
  std::vector<CompiledStep> steps_;
  bool checks_data_;
};

}  // namespace offramp::shader
