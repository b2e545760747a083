#include "toolkits/gpu/shader/queue.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "support/timing.hpp"

namespace offramp::shader {
namespace {

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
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

GpuBuffer::GpuBuffer(const MemorySpace& space, std::size_t size)
    : Buffer(space, this, size), serial_(next_serial()) {}

void drop_needless_waits(std::span<Dispatch> dispatches) {
  std::vector<Touch> running;
  for (Dispatch& dispatch : dispatches) {
    std::vector<Touch> own;
    for (const Binding& binding : dispatch.bindings) {
      const Region& region = dispatch.buffers[own.size()];
      const auto start = static_cast<std::int64_t>(region.offset);
      own.push_back(
          {region.buffer, start + binding.first, start + binding.end, binding.is_written});
    }
    dispatch.waits = std::ranges::any_of(own, [&](const Touch& touch) {
      return std::ranges::any_of(running,
                                 [&](const Touch& it) { return it.conflicts_with(touch); });
    });
    if (dispatch.waits) {
      running.clear();
    }
    running.insert(running.end(), own.begin(), own.end());
  }
}

std::vector<std::span<const Dispatch>> split_for_watchdog(std::span<const Dispatch> dispatches,
                                                          int cores) {
  // About a quarter of a second for a phone's GPU.
  const double budget = 2.5e9 * cores;
  std::vector<std::span<const Dispatch>> runs;
  while (!dispatches.empty()) {
    std::size_t count = 1;
    double operations = dispatches[0].operations;
    for (; count < dispatches.size() && operations + dispatches[count].operations <= budget;
         ++count) {
      operations += dispatches[count].operations;
    }
    runs.push_back(dispatches.first(count));
    dispatches = dispatches.subspan(count);
  }
  return runs;
}

std::vector<double> Queue::time_each(std::span<const Dispatch> dispatches) {
  std::vector<double> seconds;
  for (const Dispatch& dispatch : dispatches) {
    const std::unique_ptr<gpu::Recording> recording = prepare({&dispatch, 1});
    await(mark());
    const Stopwatch watch;
    submit(*recording);
    await(mark());
    seconds.push_back(watch.seconds());
  }
  return seconds;
}

void Queue::launch(const gpu::Batch& batch, std::unique_ptr<gpu::Recording>& recording) {
  if (!recording) {
    std::vector<Dispatch> all = dispatches(batch);
    drop_needless_waits(all);
    recording = prepare(all);
  }
  submit(*recording);
}

std::vector<double> Queue::time(const gpu::Batch& batch) {
  const std::vector<double> each = time_each(dispatches(batch));
  std::vector<double> seconds;
  for (auto next = each.begin(); next != each.end();) {
    const auto end = next + std::ssize(batch.step<CompiledLaunch>(seconds.size()).earlier) + 1;
    seconds.push_back(std::accumulate(std::exchange(next, end), end, 0.0));
  }
  return seconds;
}

std::uint64_t Queue::identify(const Buffer& buffer) const {
  return static_cast<const GpuBuffer&>(buffer).serial() * gpu::vector_bytes;
}

std::vector<Dispatch> Queue::dispatches(const gpu::Batch& batch) {
  std::vector<Dispatch> all;
  const auto add = [&](const CompiledLaunch& step) {
    Dispatch& made = all.emplace_back(Dispatch{step.pipeline,
                                               {},
                                               step.launch.scalars,
                                               step.launch.workgroups,
                                               true,
                                               step.launch.operations,
                                               step.launch.bindings});
    for (const Binding& binding : step.launch.bindings) {
      made.buffers.push_back(batch.resolve(binding.location));
    }
    if (step.launch.checks_data) {
      made.buffers.push_back(faults());
      made.scalars.push_back(step.fault_site);
    }
  };
  for (std::size_t i = 0; i < batch.steps.size(); ++i) {
    std::ranges::for_each(batch.step<CompiledLaunch>(i).earlier, add);
    add(batch.step<CompiledLaunch>(i));
  }
  return all;
}

}  // namespace offramp::shader
