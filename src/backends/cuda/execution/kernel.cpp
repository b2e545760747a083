#include "backends/cuda/execution/kernel.hpp"

#include <algorithm>
#include <limits>

#include "support/format.hpp"
#include "support/log.hpp"
#include "toolkits/gpu/host/replay.hpp"

namespace offramp::cuda {
namespace {

using device::Arguments;
using device::Region;

const std::byte* address_of(const Region& region) {
  return region.buffer != nullptr ? region.address() : nullptr;
}

bool is_aligned(const Region& region) {
  return device_pointer(address_of(region)) % gpu::vector_bytes == 0;
}

std::uint64_t start_of(const Buffer& buffer) {
  return reinterpret_cast<std::uintptr_t>(buffer.address());
}

}  // namespace

struct Kernel::State final : device::KernelState {
  /// A graph is null until its addresses come a second time.
  gpu::Recordings<Owned<CUgraphExec>> recordings;
  bool can_capture = true;
  gpu::AlignedPorts ports;
};

Kernel::Kernel(Gpu& gpu, Plan plan, PortSizes ports, std::vector<Launches> steps)
    : gpu_(&gpu), plan_(std::move(plan)), ports_(std::move(ports)), steps_(std::move(steps)) {
  plan_.steps.clear();
  for (const Launches& step : steps_) {
    scratch_bytes_ = std::max(scratch_bytes_, workspace_offset(plan_) + step.workspace_bytes());
  }
}

std::vector<device::StepInfo> Kernel::steps() const {
  std::vector<device::StepInfo> infos(steps_.size());
  std::ranges::transform(steps_, infos.begin(), &Launches::info);
  return infos;
}

void Kernel::enqueue(device::Stream& stream, const Arguments& arguments,
                     std::unique_ptr<device::KernelState>& state) const {
  if (steps_.empty()) {
    return;
  }
  if (!state) {
    state = std::make_unique<State>();
  }
  const ContextScope scope(gpu_->context());
  auto& queue = static_cast<Stream&>(stream);
  auto& own = static_cast<State&>(*state);
  if (std::ranges::all_of(arguments.inputs, is_aligned) &&
      std::ranges::all_of(arguments.outputs, is_aligned)) {
    enqueue_aligned(queue, arguments, own);
  } else {
    own.ports.enqueue_through(
        *gpu_, ports_, arguments,
        [&](Region from, Region to, std::size_t bytes) { queue.copy(from, to, bytes); },
        [&](const Arguments& aligned) { enqueue_aligned(queue, aligned, own); });
  }
}

void Kernel::enqueue_aligned(Stream& stream, const Arguments& arguments, State& state) const {
  if (!arguments.step_seconds.empty()) {
    profile(stream, arguments);
    return;
  }
  const auto found = state.recordings.find(arguments, start_of);
  Owned<CUgraphExec>& graph = *found.commands;
  if (!found.is_new && !graph && state.can_capture) {
    try {
      graph = stream.capture([&] { launch_steps(stream, arguments); });
    } catch (const DeviceError& error) {
      state.can_capture = false;
      log(LogLevel::Warning, fmt::format("running without a CUDA graph: {}", error.what()));
    }
  }
  graph ? stream.launch(graph) : launch_steps(stream, arguments);
}

void Kernel::launch_steps(Stream& stream, const Arguments& arguments) const {
  const Run run(stream, plan_, arguments);
  for (const Launches& step : steps_) {
    step.enqueue(run);
  }
}

/// Steps overlap, and an event between two would keep them apart. So a step's time is what it adds
/// to a graph of the steps before it, and the times add up to that of the whole.
void Kernel::profile(Stream& stream, const Arguments& arguments) const {
  constexpr int launches = 3;
  launch_steps(stream, arguments);
  const Owned<CUevent> start = gpu_->create_event(true);
  const Owned<CUevent> end = gpu_->create_event(true);
  const Run run(stream, plan_, arguments);
  double before = 0;
  for (std::size_t count = 1; count <= steps_.size(); ++count) {
    const Owned<CUgraphExec> graph = stream.capture([&] {
      std::for_each_n(steps_.begin(), count, [&](const Launches& step) { step.enqueue(run); });
    });
    stream.launch(graph);  // The first launch also uploads the graph.
    double least = std::numeric_limits<double>::infinity();
    for (int i = 0; i < launches; ++i) {
      check(driver().cuEventRecord(start.get(), stream.handle()), "time a step");
      stream.launch(graph);
      check(driver().cuEventRecord(end.get(), stream.handle()), "time a step");
      check(driver().cuEventSynchronize(end.get()), "finish its work");
      float milliseconds = 0;
      check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "time a step");
      least = std::min(least, milliseconds / 1000.0);
    }
    arguments.step_seconds[count - 1] = std::max(least - before, 0.0);
    before = std::max(before, least);
  }
}

}  // namespace offramp::cuda
