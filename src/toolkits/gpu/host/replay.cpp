#include "toolkits/gpu/host/replay.hpp"

#include <algorithm>

#include "support/ranges.hpp"
#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {
namespace {

using device::Arguments;
using device::Region;

bool is_aligned(const Queue& queue, const Region& region) {
  return region.buffer == nullptr ||
         (queue.identify(*region.buffer) + region.offset) % vector_bytes == 0;
}

/// What one queue keeps of one kernel.
class ReplayState final : public device::KernelState {
 public:
  /// Stand-ins for the inputs and the outputs, and then further arenas, made when a call first
  /// needs them.
  std::vector<std::shared_ptr<Buffer>> aligned_buffers;
  std::vector<Region> aligned_ports;

  std::unique_ptr<Recording>& recording_for(const Arguments& arguments, const Queue& queue) {
    current_.clear();
    for (const auto& regions :
         {std::span(&arguments.scratch, 1), arguments.inputs, arguments.outputs}) {
      for (const auto& [buffer, offset] : regions) {
        current_.emplace_back(buffer != nullptr ? queue.identify(*buffer) : 0, offset);
      }
    }
    if (const auto seen = std::ranges::find(entries_, current_, &Entry::addresses);
        seen != entries_.end()) {
      std::rotate(seen, seen + 1, entries_.end());
    } else {
      if (entries_.size() == most_recordings) {
        entries_.erase(entries_.begin());
      }
      entries_.push_back({current_, nullptr});
    }
    return entries_.back().recording;
  }

 private:
  /// Enough for the buffers that a loop alternates between.
  static constexpr std::size_t most_recordings = 8;

  using Addresses = std::vector<std::pair<std::uint64_t, std::size_t>>;
  struct Entry {
    Addresses addresses;
    std::unique_ptr<Recording> recording;
  };

  /// The most recently used last.
  std::vector<Entry> entries_;
  /// A member, so that a run allocates nothing.
  Addresses current_;
};

class Replay final : public device::Kernel {
 public:
  Replay(CompiledSteps steps, Places places, MemorySpace& memory)
      : steps_(std::move(steps)), places_(std::move(places)), memory_(&memory) {}

  std::size_t scratch_bytes() const override {
    std::size_t workspace = 0;
    for (const auto& step : steps_) {
      workspace = std::max(workspace, step->workspace_bytes);
    }
    return places_.workspace_offset() + workspace;
  }

  std::vector<device::StepInfo> steps() const override {
    return transformed<std::vector<device::StepInfo>>(steps_, &CompiledStep::info);
  }

  void enqueue(device::Stream& stream, const Arguments& arguments,
               std::unique_ptr<device::KernelState>& state) const override {
    if (steps_.empty()) {
      return;
    }
    if (!state) {
      state = std::make_unique<ReplayState>();
    }
    auto& queue = static_cast<Queue&>(stream);
    auto& own = static_cast<ReplayState&>(*state);
    const auto fits = [&](const Region& it) { return is_aligned(queue, it); };
    if (places_.layout.further_arenas().empty() && std::ranges::all_of(arguments.inputs, fits) &&
        std::ranges::all_of(arguments.outputs, fits)) {
      launch(queue, arguments, own);
    } else {
      launch_on_copies(queue, arguments, own);
    }
  }

 private:
  void launch(Queue& queue, const Arguments& arguments, ReplayState& state) const {
    const Batch batch{steps_, &places_, &arguments};
    if (arguments.step_seconds.empty()) {
      queue.launch(batch, state.recording_for(arguments, queue));
    } else {
      std::ranges::copy(queue.time(batch), arguments.step_seconds.begin());
    }
  }

  /// An output is copied in too, since a kernel may write only a part of it.
  void launch_on_copies(Queue& queue, const Arguments& arguments, ReplayState& state) const {
    const std::size_t inputs = arguments.inputs.size();
    const auto given = [&](std::size_t i) {
      return i < inputs ? arguments.inputs[i] : arguments.outputs[i - inputs];
    };
    const auto bytes = [&](std::size_t i) {
      return i < inputs ? places_.input_bytes[i] : places_.output_bytes[i - inputs];
    };
    const std::size_t ports = inputs + arguments.outputs.size();
    state.aligned_buffers.resize(inputs + places_.output_bytes.size());
    state.aligned_ports.resize(state.aligned_buffers.size());
    const auto own_memory = [&](std::size_t i) {
      std::shared_ptr<Buffer>& buffer = state.aligned_buffers[i];
      buffer = buffer ? buffer : memory_->allocate(bytes(i));
      return state.aligned_ports[i] = {buffer.get()};
    };
    for (std::size_t arena = ports; arena < state.aligned_ports.size(); ++arena) {
      own_memory(arena);
    }
    for (std::size_t i = 0; i < ports; ++i) {
      state.aligned_ports[i] = given(i);
      if (!is_aligned(queue, given(i))) {
        queue.copy(given(i), own_memory(i), bytes(i));
      }
    }
    Arguments aligned = arguments;
    aligned.inputs = std::span(state.aligned_ports).first(inputs);
    aligned.outputs = std::span(state.aligned_ports).subspan(inputs);
    launch(queue, aligned, state);
    for (std::size_t i = inputs; i < ports; ++i) {
      if (!is_aligned(queue, given(i))) {
        queue.copy(state.aligned_ports[i], given(i), bytes(i));
      }
    }
  }

  CompiledSteps steps_;
  Places places_;
  MemorySpace* memory_;
};

}  // namespace

std::unique_ptr<device::Kernel> replay(CompiledSteps steps, Places places, MemorySpace& memory) {
  return std::make_unique<Replay>(std::move(steps), std::move(places), memory);
}

}  // namespace offramp::gpu
