#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "device/run_refusal.hpp"
#include "runtime/execute/plan.hpp"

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
                         const RunControl& control, const Delivery& delivery);

 private:
  struct PlanInUse {
    std::shared_ptr<const Plan> plan;
    /// Beside the plan's steps.
    std::vector<std::unique_ptr<device::KernelState>> states;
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
    device::Region region;
    /// The download that will fill the slot.
    int pending_device = -1;
    device::Stream::Event pending_event = 0;

    /// A host slot whose value lies on a device instead. `value` is null until the host needs it.
    Tensor resident;
    int resident_device = -1;
    /// Where the caller wants this output.
    const Tensor* destination = nullptr;
    int destination_device = -1;
    /// For a slot on a device: the output that it is downloaded to.
    SlotId output_twin = no_slot;
  };

  struct Queue {
    std::unique_ptr<device::Stream> stream;
    /// Whether work may be in flight, and the event that follows all of it, if one was recorded.
    bool busy = false;
    std::optional<device::Stream::Event> closing_event;
    bool follows_caller = false;
  };

  void begin(std::span<const Value> inputs, const Bindings& outer);
  void run_stage(int number, const RunControl& control);
  PlanInUse& enter_stage(int number);
  void grow_arena(StageState& stage, int arena, std::size_t bytes);
  void run_kernel(const Step& step, const Plan::StepPlan& planned, device::Region scratch,
                  std::unique_ptr<device::KernelState>& state, const RunControl& control);
  void run_transfer(const Step& step, const Plan::StepPlan& planned);
  void run_evaluation(const Step& step, const RunControl& control);

  void record_time(const Step& step, double seconds, const RunControl& control) const;
  std::vector<Value> take_outputs();

  // These are in context_ports.cpp.
  void take_ports(std::span<const Value> inputs, const Delivery& delivery);
  /// -1 for the host.
  int device_holding(const Tensor& tensor, std::string_view role, const std::string& name);
  int first_device_with_memory() const;
  void follow_caller(int device);
  void set_resident(SlotId id, Tensor tensor, int device);
  void fetch_resident(SlotId id);
  Tensor allocate_on(int device, DType dtype, const Shape& shape);
  /// Points a slot with an output twin at the caller's tensor, if that is on its device.
  void redirect_to_output(SlotId id, const Shape& shape);
  Tensor host_tensor_for(SlotId id, const Shape& shape) const;
  Value deliver(std::size_t output);
  void copy_output(std::size_t output, const Value& made, const Tensor& into);

  static device::Region region_of(const Tensor& tensor);
  void set(SlotId id, Value value);
  void await(SlotId id);
  device::Region read_region(SlotId id);
  device::Region write_region(SlotId id, const Shape& shape);
  device::Stream& stream_for_work(int device);
  void drain(int device);
  void drain_quietly() noexcept;
  void release_values() noexcept;

  const Schedule* schedule_;
  Planner* planner_;
  const Environment* environment_;
  const Delivery* delivery_ = nullptr;
  Bindings bindings_;
  std::size_t arena_bytes_ = 0;
  std::vector<StageState> stages_;
  std::vector<Queue> queues_;
  std::vector<SlotState> slots_;
  // Kept only for their storage.
  Shape key_;
  std::vector<device::Region> regions_;
};

/// A RunRefusal on its way from a context to its program.
class StepRefusal : public device::RunRefusal {
 public:
  StepRefusal(const device::RunRefusal& cause, const Step& step)
      : device::RunRefusal(cause), step(&step) {}

  const Step* step;
};

}  // namespace offramp::runtime
