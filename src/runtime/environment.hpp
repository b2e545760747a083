#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "device/device.hpp"
#include "offramp/options.hpp"
#include "offramp/report.hpp"

namespace offramp::runtime {

/// Where a value lies: the position of the first device that has that memory, or one of the two
/// below.
using MemoryId = int;
constexpr MemoryId on_host = -1;
/// For a port that is only handed on, and so is left wherever it arrives.
constexpr MemoryId anywhere = -2;

/// Where to keep a value that is wanted in both memories.
constexpr MemoryId common_memory(MemoryId a, MemoryId b) {
  return a == b || a == anywhere || b == anywhere ? std::max(a, b) : on_host;
}

/// Where a graph, or a node that owns graphs, reads each input and leaves each output.
struct PortMemories {
  std::vector<MemoryId> inputs;
  std::vector<MemoryId> outputs;
};

/// What all the programs of one model share: its main graph, nested graphs and deferred ones.
struct Environment {
  /// In order of preference. The reference evaluators take whatever all of these decline.
  std::vector<std::shared_ptr<device::Device>> devices = {};
  /// How many of them the user asked for; running on any other is a fallback. None if the user
  /// asked for the CPU or the reference, so that nothing is.
  std::optional<int> wanted_count = {};
  /// The device that reports name for evaluated nodes.
  std::string host_name = "reference";
  Fallback fallback = Fallback::Allow;
  Limits limits = {};
  /// Applied to graphs that are built at run time.
  std::function<void(ir::Graph&)> simplify = {};
  /// Names of the model's nodes, or op types, that skip the devices before the CPU.
  std::vector<std::string> kept_on_cpu = {};
  /// False makes every node a partition of its own, so that no device can fuse any.
  bool fuses = true;
  /// Whether a decoder is split at its key-value caches.
  bool writes_caches_in_place = false;
  /// Sees each partition before it is compiled.
  std::function<void(std::string_view label, const ir::Graph&)> dump = {};

  mutable std::atomic<bool> has_warned = false;
  /// What all working memory adds up to, and how often `Limits::max_memory` has stopped a run.
  mutable std::atomic<std::size_t> working_bytes = 0;
  mutable std::atomic<std::uint64_t> memory_refusals = 0;

  /// `anywhere` if no device has that memory.
  MemoryId find(const MemorySpace& space) const {
    if (space.is_host()) {
      return on_host;
    }
    const auto found = std::ranges::find(
        devices, space.name(), [](const auto& device) { return device->memory().name(); });
    return found == devices.end() ? anywhere : static_cast<MemoryId>(found - devices.begin());
  }
  /// `device` is negative for the host itself.
  MemoryId memory_of(int device) const { return find(space(device)); }
  MemorySpace& space(MemoryId memory) const {
    return memory < 0 ? host_memory() : devices[memory]->memory();
  }
};

/// Where the caller of the main graph wants its outputs. See `RunOptions`.
struct Delivery {
  /// Empty, or beside the outputs with a default Tensor where there is none. These overlap neither
  /// one another nor an input.
  std::span<const Tensor> into = {};
  bool on_device = false;
  void* stream = nullptr;
};

struct RunState;

/// What one run passes down to the programs nested in it.
struct RunControl {
  const std::function<bool()>* should_stop = nullptr;
  /// If set, every step waits for its work and is appended here.
  std::vector<StepTime>* profile = nullptr;
  /// While profiling, each program sets this to the graph that its steps came from.
  const ir::Graph* graph = nullptr;
  /// Set by `Program::run`.
  RunState* state = nullptr;

  void throw_if_stopped() const {
    if (should_stop != nullptr && *should_stop && (*should_stop)()) {
      throw CancelledError("the run was cancelled");
    }
  }
};

}  // namespace offramp::runtime
