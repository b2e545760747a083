#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/compile/partition.hpp"
#include "runtime/control_flow.hpp"

namespace offramp::runtime {

using ControlFlows = std::map<ir::NodeId, std::shared_ptr<const ControlFlow>>;

/// One value in one place. A value that is needed on the host and on a device has two slots.
struct Slot {
  enum class Home : std::uint8_t {
    /// At a planned offset in the arena of its stage and memory.
    Arena,
    /// A Value of its own, because an evaluator, a nested graph or the caller may keep hold of it.
    Heap,
    Input,
    Constant,
    PerShape,
  };

  ir::Type type;
  std::string name;
  Home home = Home::Heap;
  MemoryId memory = on_host;
  /// For a Constant.
  Value constant = {};
  /// The tasks of `stage` between which it is in use. One that outlives its stage lasts to the end.
  int stage = 0;
  int first = 0;
  int last = 0;
};

/// An index into `Schedule::slots`; `no_slot` is an absent optional input.
using SlotId = int;
constexpr SlotId no_slot = -1;

struct Task {
  enum class Kind : std::uint8_t { Kernel, Evaluate, Upload, Download };

  Kind kind;
  int device = -1;
  /// A transfer copies each input to the output at the same position.
  std::vector<SlotId> inputs = {};
  std::vector<SlotId> outputs = {};
  /// Heap slots that nothing reads after this task.
  std::vector<SlotId> releases = {};

  /// For a Kernel.
  std::vector<ir::NodeId> nodes = {};
  std::shared_ptr<const device::Executable> executable = {};
  /// Positions of an input, and of the output that must hold the same when the kernel begins.
  std::vector<std::pair<std::size_t, std::size_t>> updates = {};

  /// For Evaluate; `control` is set if the node owns graphs.
  std::optional<ir::Node> node = {};
  std::shared_ptr<const ControlFlow> control = {};
};

/// Steps whose shapes all follow from symbols that are known when the first of them begins.
struct Stage {
  /// All that the plan for this stage depends on.
  Dims symbols;
  std::vector<ir::Guard> guards;
  /// Evaluated when the stage is planned.
  std::vector<Task> per_shape_steps;
  std::vector<Task> tasks;
  std::vector<SlotId> arena_slots;
};

/// A whole graph as straight-line tasks with explicit transfers. It does not refer to the graph.
///
/// An input lies where its readers are, or on the host if they are in several places. So does the
/// result of a nested graph. An output stays where it is made.
struct Schedule {
  std::vector<Slot> slots;
  std::vector<Stage> stages;
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  Dims captured_symbols;
  /// Whether a run that has returned may still be reading an arena on the host.
  bool uploads_from_arena = false;
};

/// Leaves each task's `executable` for the caller to fill in.
Schedule make_schedule(const Placement& placement, const std::vector<Partition>& parts,
                       const ControlFlows& controls, const Environment& environment);

}  // namespace offramp::runtime
