#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/plan.hpp"

namespace offramp::runtime {

/// All that one run in flight changes: arenas, streams, recorded commands. It is reused from run to
/// run, so that a warm one allocates only its outputs.
class Context {
 public:
  /// The arguments must outlive this.
  Context(const Schedule& schedule, Planner& planner, const Environment& environment);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// `outer` supplies the captured symbols. Whether it returns or throws, no work is left in
  /// flight.
  std::vector<Value> run(std::span<const Value> inputs, const Bindings& outer,
                         const RunControl& control);

 private:
  struct PlanInUse {
    std::shared_ptr<const Plan> plan;
    /// Beside the plan's steps.
    std::vector<std::unique_ptr<KernelState>> states;
  };

  struct StageState {
    LruCache<Shape, PlanInUse> plans;
    /// Beside `Plan::arena_bytes`.
    std::vector<std::shared_ptr<Buffer>> arenas;

    void forget_kernel_states();
  };

  struct SlotState {
    /// Set for every home but the arena.
    const Value* value = nullptr;
    Value owned;
    /// Set for an arena slot.
    Region region;
    /// The download that will fill the slot.
    int pending_device = -1;
    Stream::Event pending_event = 0;
  };

  struct Queue {
    std::unique_ptr<Stream> stream;
    /// Whether work may be in flight, and the event that follows all of it, if one was recorded.
    bool busy = false;
    std::optional<Stream::Event> closing_event;
  };

  void begin(std::span<const Value> inputs, const Bindings& outer);
  void run_stage(int number, const RunControl& control);
  PlanInUse& enter_stage(int number);
  void run_kernel(const Step& step, const Plan::StepPlan& planned, Region scratch,
                  std::unique_ptr<KernelState>& state, const RunControl& control);
  void run_transfer(const Step& step, const Plan::StepPlan& planned);
  void run_evaluation(const Step& step, const RunControl& control);

  void set(SlotId id, Value value);
  void await(SlotId id);
  Region read_region(SlotId id);
  Region write_region(SlotId id, const Shape& shape);
  Stream& stream_for_work(int device);
  void drain(int device);
  void drain_quietly() noexcept;
  void release_values() noexcept;

  const Schedule* schedule_;
  Planner* planner_;
  const Environment* environment_;
  Bindings bindings_;
  std::vector<StageState> stages_;
  std::vector<Queue> queues_;
  std::vector<SlotState> slots_;
  // Kept only for their storage.
  Shape key_;
  std::vector<Region> regions_;
};

}  // namespace offramp::runtime
