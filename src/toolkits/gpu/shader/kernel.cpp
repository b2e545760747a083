#include "toolkits/gpu/shader/kernel.hpp"

#include <algorithm>

#include "platform/parallel.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/host/replay.hpp"

namespace offramp::shader {
namespace {

using device::Arguments;

std::uint64_t serial_of(const Buffer& buffer) {
  return static_cast<const GpuBuffer&>(buffer).serial();
}

bool is_aligned(const Region& region) {
  return region.offset % gpu::vector_bytes == 0;
}

struct Touch {
  const Buffer* buffer;
  std::int64_t first;
  std::int64_t end;
  bool is_written;

  bool conflicts_with(const Touch& other) const {
    return (is_written || other.is_written) && buffer == other.buffer && first < other.end &&
           other.first < end;
  }
};

}  // namespace

Dispatch CompiledStep::dispatch(const gpu::Places& places, const Arguments& arguments,
                                Queue& queue) const {
  Dispatch made{program, {}, launch.scalars, launch.workgroups};
  for (const Binding& binding : launch.bindings) {
    made.buffers.push_back(places.resolve(binding.location, arguments));
  }
  if (launch.checks_data) {
    made.buffers.push_back(queue.faults());
    made.scalars.push_back(fault_site);
  }
  return made;
}

std::vector<CompiledStep> compile_steps(Gpu& gpu, const std::vector<StepRoute>& choices) {
  std::vector<CompiledStep> steps(choices.size());
  std::vector<const Shader*> shaders(choices.size());
  run_in_parallel(choices.size(), [&](std::size_t i) {
    const Step& step = *choices[i].first;
    const Route& route = step.routes[choices[i].second];
    const std::string name =
        route.name.empty() ? step.name : fmt::format("{} ({})", step.name, route.name);
    steps[i] = {{name, step.sources}, route.launch()};
    if (steps[i].launch.checks_data) {
      steps[i].fault_site = gpu::fault_site(step.name, step.sources);
    }
    shaders[i] = &steps[i].launch.shader;
  });
  const std::vector<const Program*> programs = gpu.programs(shaders);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    steps[i].program = programs[i];
    std::string().swap(steps[i].launch.shader.body);
  }
  return steps;
}

void drop_needless_waits(std::span<const CompiledStep> steps, std::span<Dispatch> dispatches) {
  std::vector<Touch> running;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    std::vector<Touch> own;
    for (const Binding& binding : steps[i].launch.bindings) {
      const Region& region = dispatches[i].buffers[own.size()];
      const auto start = static_cast<std::int64_t>(region.offset);
      own.push_back(
          {region.buffer, start + binding.first, start + binding.end, binding.is_written});
    }
    dispatches[i].waits = std::ranges::any_of(own, [&](const Touch& touch) {
      return std::ranges::any_of(running,
                                 [&](const Touch& it) { return it.conflicts_with(touch); });
    });
    if (dispatches[i].waits) {
      running.clear();
    }
    running.insert(running.end(), own.begin(), own.end());
  }
}

struct Kernel::State final : device::KernelState {
  gpu::AlignedPorts ports;
  gpu::Recordings<std::unique_ptr<Commands>> recordings;
};

Kernel::Kernel(Gpu& gpu, gpu::Places places, gpu::PortSizes ports, std::vector<CompiledStep> steps)
    : gpu_(&gpu),
      places_(std::move(places)),
      ports_(std::move(ports)),
      steps_(std::move(steps)),
      checks_data_(std::ranges::any_of(
          steps_, [](const CompiledStep& step) { return step.launch.checks_data; })) {}

std::vector<device::StepInfo> Kernel::steps() const {
  std::vector<device::StepInfo> infos(steps_.size());
  std::ranges::transform(steps_, infos.begin(), &CompiledStep::info);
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
  auto& queue = static_cast<Queue&>(stream);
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

std::vector<Dispatch> Kernel::dispatches(Queue& queue, const Arguments& arguments) const {
  std::vector<Dispatch> all;
  all.reserve(steps_.size());
  for (const CompiledStep& step : steps_) {
    all.push_back(step.dispatch(places_, arguments, queue));
  }
  return all;
}

void Kernel::enqueue_aligned(Queue& queue, const Arguments& arguments, State& state) const {
  if (checks_data_) {
    queue.expect_faults();
  }
  if (!arguments.step_seconds.empty()) {
    std::ranges::copy(queue.time(dispatches(queue, arguments)), arguments.step_seconds.begin());
    return;
  }
  std::unique_ptr<Commands>& commands = *state.recordings.find(arguments, serial_of).commands;
  if (!commands) {
    std::vector<Dispatch> all = dispatches(queue, arguments);
    drop_needless_waits(steps_, all);
    commands = queue.prepare(all);
  }
  queue.submit(*commands);
}

}  // namespace offramp::shader
