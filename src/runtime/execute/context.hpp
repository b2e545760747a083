#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "device/run_refusal.hpp"
#include "runtime/execute/plan.hpp"
#include "runtime/execute/streams.hpp"

namespace offramp::runtime {

/// What one graph changes during a run: arenas, values, recorded commands. It is reused from run to
/// run, so that a warm one allocates only its outputs.
class Context {
 public:
  /// `streams` and `environment` must outlive this, and the streams be drained before it goes.
  Context(std::shared_ptr<PlanCache> planner, Streams& streams, const Environment& environment);

  const PlanCache& planner() const { return *planner_; }

  /// Takes values in any memory, and leaves each output where it is made, with the work on it
  /// perhaps still in flight. `outer` supplies the captured symbols. A kernel writes straight into
  /// the tensor at its output's position in `into`, if there is one that suits it.
  std::vector<Value> run(std::span<const Value> inputs, const Bindings& outer,
                         const RunControl& control, std::span<const Tensor> into = {});

 private:
  struct PlanInUse {
    std::shared_ptr<const StagePlan> plan;
    /// Beside the plan's tasks.
    std::vector<std::unique_ptr<device::KernelState>> states;
  };

  struct StageState {
    /// Beside `StagePlan::arena_bytes`.
    std::vector<std::shared_ptr<Buffer>> arenas;
    LruCache<Shape, PlanInUse> plans;
  };

  struct SlotState {
    /// Set for every home but the arena.
    const Value* value = nullptr;
    Value owned;
    /// Set for an arena slot.
    device::Region region;
    bool awaits_download = false;
    /// Where the caller wants this output.
    const Tensor* destination = nullptr;
  };

  void begin(std::span<const Value> inputs, const Bindings& outer, std::span<const Tensor> into);
  void run_stage(int number, const RunControl& control);
  PlanInUse& enter_stage(int number);
  void grow_arena(StageState& stage, MemoryId memory, std::size_t bytes);
  void run_kernel(const Task& task, const StagePlan::TaskPlan& planned, device::Region scratch,
                  std::unique_ptr<device::KernelState>& state, const RunControl& control);
  void run_transfer(const Task& task, const StagePlan::TaskPlan& planned);
  void run_evaluation(const Task& task, const RunControl& control);
  std::vector<Value> take_outputs();

  /// Brings the value to the slot's memory.
  void set(SlotId id, Value value);
  void await(SlotId id);
  device::Region read_region(SlotId id);
  device::Region write_region(SlotId id, const Shape& shape, bool is_download = false);
  void release_values() noexcept;

  std::shared_ptr<PlanCache> planner_;
  const Schedule* schedule_;
  Streams* streams_;
  const Environment* environment_;
  Bindings bindings_;
  std::vector<StageState> stages_;
  std::vector<SlotState> slots_;
  // Kept only for their storage.
  Shape key_;
  std::vector<device::Region> regions_;
};

class Program;

/// All that one run in flight changes.
struct RunState {
  explicit RunState(const Environment& environment) : streams(environment) {}

  Streams streams;
  /// For the main graph, and for each branch and loop body that has run in it.
  std::map<const Program*, std::unique_ptr<Context>> contexts;
};

/// A RunRefusal on its way from a context to its program.
class TaskRefusal : public device::RunRefusal {
 public:
  TaskRefusal(const device::RunRefusal& cause, const Task& task)
      : device::RunRefusal(cause), task(&task) {}

  const Task* task;
};

}  // namespace offramp::runtime
