#include "runtime/execute/context.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include "ir/cost.hpp"
#include "runtime/execute/evaluate_step.hpp"
#include "runtime/execute/explain.hpp"
#include "runtime/execute/step_costs.hpp"
#include "support/fail.hpp"
#include "support/log.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::runtime {
namespace {

/// Recorded commands take device memory, so a context keeps fewer plans than the planner does.
constexpr std::size_t plans_in_use_per_stage = 16;

}  // namespace

void Context::StageState::forget_kernel_states() {
  for (auto& [key, used] : plans) {
    for (std::unique_ptr<device::KernelState>& state : used.states) {
      state.reset();
    }
  }
}

Context::Context(const Schedule& schedule, Planner& planner, const Environment& environment)
    : schedule_(&schedule),
      planner_(&planner),
      environment_(&environment),
      queues_(environment.devices.size()),
      slots_(schedule.slots.size()) {
  stages_.reserve(schedule.stages.size());
  for (std::size_t i = 0; i < schedule.stages.size(); ++i) {
    stages_.push_back({LruCache<Shape, PlanInUse>(plans_in_use_per_stage), {}});
    stages_.back().arenas.resize(environment.devices.size() + 1);
  }
  for (std::size_t id = 0; id < slots_.size(); ++id) {
    if (schedule.slots[id].home == Slot::Home::Constant) {
      slots_[id].value = &schedule.slots[id].constant;
    }
  }
  const std::set<SlotId> outputs(schedule.outputs.begin(), schedule.outputs.end());
  for (const Stage& stage : schedule.stages) {
    for (const Step& step : stage.steps) {
      for (std::size_t i = 0; step.kind == Step::Kind::Download && i < step.inputs.size(); ++i) {
        if (outputs.contains(step.outputs[i])) {
          slots_[step.inputs[i]].output_twin = step.outputs[i];
        }
      }
    }
  }
}

Context::~Context() {
  for (StageState& stage : stages_) {
    stage.forget_kernel_states();
  }
  environment_->arena_bytes -= arena_bytes_;
}

std::vector<Value> Context::run(std::span<const Value> inputs, const Bindings& outer,
                                const RunControl& control, const Delivery& delivery) {
  std::vector<Value> outputs;
  try {
    begin(inputs, outer);
    take_ports(inputs, delivery);
    for (int number = 0; number < std::ssize(stages_); ++number) {
      run_stage(number, control);
    }
    for (int device = 0; device < std::ssize(queues_); ++device) {
      drain(device);
    }
    outputs = take_outputs();
  } catch (...) {
    drain_quietly();
    release_values();
    throw;
  }
  release_values();
  return outputs;
}

void Context::begin(std::span<const Value> inputs, const Bindings& outer) {
  bindings_.clear();
  for (const Dim& symbol : schedule_->captured_symbols) {
    bindings_.bind(symbol, outer(symbol));
  }
  bind_inputs(*schedule_, inputs, bindings_);
}

void Context::run_stage(int number, const RunControl& control) {
  using Clock = std::chrono::steady_clock;
  const std::vector<Step>& steps = schedule_->stages[number].steps;
  PlanInUse& used = enter_stage(number);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    control.throw_if_stopped();
    const Step& step = steps[i];
    const Plan::StepPlan& planned = used.plan->steps[i];
    if (control.profile != nullptr && step.kind != Step::Kind::Kernel && step.device >= 0) {
      // A transfer is timed as warm as it is in a steady stream of runs.
      run_transfer(step, planned);
      drain(step.device);
      for (const SlotId id : step.outputs) {
        slots_[id].owned = {};
      }
    }
    const Clock::time_point start = control.profile != nullptr ? Clock::now() : Clock::time_point();
    if (step.kind == Step::Kind::Kernel) {
      const Buffer* arena = stages_[number].arenas[arena_index(step.device, *environment_)].get();
      run_kernel(step, planned, {arena, planned.scratch_offset}, used.states[i], control);
    } else if (step.kind == Step::Kind::Evaluate) {
      run_evaluation(step, control);
    } else {
      run_transfer(step, planned);
    }
    if (control.profile != nullptr && step.kind != Step::Kind::Kernel && !step.control) {
      if (step.device >= 0) {
        drain(step.device);
      }
      const std::chrono::duration<double> elapsed = Clock::now() - start;
      record_time(step, elapsed.count(), control);
    }
    for (const SlotId id : step.releases) {
      slots_[id].owned = {};
    }
  }
}

Context::PlanInUse& Context::enter_stage(int number) {
  const Stage& stage = schedule_->stages[number];
  StageState& state = stages_[number];
  key_.clear();
  for (const Dim& symbol : stage.symbols) {
    key_.push_back(bindings_(symbol));
  }
  PlanInUse* used = state.plans.find(key_);
  if (used == nullptr) {
    used = &state.plans.insert(key_, {planner_->plan(number, key_, bindings_), {}});
    used->states.resize(stage.steps.size());
  }
  const Plan& plan = *used->plan;

  for (int arena = 0; arena < std::ssize(state.arenas); ++arena) {
    const std::shared_ptr<Buffer>& buffer = state.arenas[arena];
    if (plan.arena_bytes[arena] > (buffer ? buffer->size() : 0)) {
      grow_arena(state, arena, plan.arena_bytes[arena]);
    }
  }
  for (std::size_t i = 0; i < stage.arena_slots.size(); ++i) {
    const SlotId id = stage.arena_slots[i];
    const int arena = arena_index(schedule_->slots[id].device, *environment_);
    slots_[id].region = {state.arenas[arena].get(), plan.offsets[i]};
  }
  for (const auto& [id, value] : plan.per_shape_values) {
    slots_[id].value = &value;
  }
  return *used;
}

void Context::grow_arena(StageState& stage, int arena, std::size_t bytes) {
  std::shared_ptr<Buffer>& buffer = stage.arenas[arena];
  stage.forget_kernel_states();
  const std::size_t freed = buffer ? buffer->size() : 0;
  buffer.reset();
  arena_bytes_ -= freed;
  environment_->arena_bytes -= freed;

  const std::size_t cap = environment_->limits.max_memory;
  const std::size_t total = environment_->arena_bytes += bytes;
  try {
    if (cap != 0 && total > cap) {
      ++environment_->memory_refusals;
      fail<DeviceError>("the run needs at least {} bytes of working memory, but max_memory is {}",
                        total, cap);
    }
    buffer = arena_space(arena, *environment_).allocate_lasting(bytes);
  } catch (...) {
    environment_->arena_bytes -= bytes;
    throw;
  }
  arena_bytes_ += bytes;
}

void Context::run_kernel(const Step& step, const Plan::StepPlan& planned, device::Region scratch,
                         std::unique_ptr<device::KernelState>& state, const RunControl& control) {
  regions_.clear();
  for (const SlotId id : step.inputs) {
    regions_.push_back(read_region(id));
  }
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    if (slots_[step.outputs[i]].output_twin != no_slot) {
      redirect_to_output(step.outputs[i], planned.shapes[i]);
    }
    regions_.push_back(write_region(step.outputs[i], planned.shapes[i]));
  }
  const std::vector<device::StepInfo> infos =
      control.profile != nullptr ? planned.kernel->steps() : std::vector<device::StepInfo>();
  std::vector<double> seconds(infos.size(), 0);
  const std::span<const device::Region> regions = regions_;
  try {
    planned.kernel->enqueue(
        stream_for_work(step.device),
        {regions.first(step.inputs.size()), regions.subspan(step.inputs.size()), scratch, seconds},
        state);
  } catch (const device::RunRefusal& refusal) {
    throw StepRefusal(refusal, step);
  }

  const device::Device& device = *environment_->devices[step.device];
  if (device.memory().is_host()) {
    drain(step.device);  // No download follows that the next step could wait for.
  }
  for (std::size_t i = 0; i < infos.size(); ++i) {
    control.profile->push_back(
        {device.name(), infos[i].kernel, node_names(infos[i].sources), seconds[i]});
  }
  if (!infos.empty()) {
    add_costs(*control.graph, step.nodes, bindings_,
              std::span(*control.profile).last(infos.size()));
  }
}

void Context::run_transfer(const Step& step, const Plan::StepPlan& planned) {
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (const SlotState& source = slots_[step.inputs[i]]; source.resident_device == step.device) {
      slots_[step.outputs[i]].region = region_of(source.resident);
      continue;
    }
    if (slots_[step.outputs[i]].resident_device == step.device) {
      continue;
    }
    const device::Region from = read_region(step.inputs[i]);
    const device::Region to = write_region(step.outputs[i], planned.shapes[i]);
    const std::size_t bytes =
        storage_size(schedule_->slots[step.inputs[i]].type.dtype, element_count(planned.shapes[i]));
    if (bytes > 0 && step.kind == Step::Kind::Upload) {
      stream_for_work(step.device).upload(from.address(), to, bytes);
    } else if (bytes > 0) {
      stream_for_work(step.device).download(from, to.address(), bytes);
    }
  }
  if (step.kind == Step::Kind::Download) {
    const device::Stream::Event event = stream_for_work(step.device).record();
    queues_[step.device].closing_event = event;
    for (const SlotId id : step.outputs) {
      slots_[id].pending_device = step.device;
      slots_[id].pending_event = event;
    }
  }
}

void Context::run_evaluation(const Step& step, const RunControl& control) {
  std::vector<Value> inputs;
  inputs.reserve(step.inputs.size());
  for (const SlotId id : step.inputs) {
    if (id != no_slot) {
      await(id);
    }
    inputs.push_back(id == no_slot ? Value() : *slots_[id].value);
  }
  std::vector<Value> outputs =
      evaluate_step(step, *schedule_, std::move(inputs), bindings_, environment_->limits, control);
  const bool has_input = !step.inputs.empty() && step.inputs.front() != no_slot;
  bind_step_symbols(step, *schedule_, has_input ? slots_[step.inputs.front()].value : nullptr,
                    outputs, bindings_);
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    set(step.outputs[i], std::move(outputs[i]));
  }
}

void Context::record_time(const Step& step, double seconds, const RunControl& control) const {
  StepTime& time = control.profile->emplace_back(step_time(step, seconds, *environment_));
  if (step.kind == Step::Kind::Evaluate) {
    add_costs(*control.graph, step.nodes, bindings_, {&time, 1});
    return;
  }
  for (const SlotId id : step.inputs) {
    time.bytes += ir::bytes_of(schedule_->slots[id].type, bindings_).value_or(0);
  }
}

std::vector<Value> Context::take_outputs() {
  // Reserved, so that a slot which is several outputs can point at the first of them.
  std::vector<Value> outputs;
  outputs.reserve(schedule_->outputs.size());
  const bool is_plain = delivery_->into.empty() && !delivery_->on_device;
  for (const SlotId id : schedule_->outputs) {
    SlotState& slot = slots_[id];
    if (is_plain && slot.value == &slot.owned) {
      slot.value = &outputs.emplace_back(std::move(slot.owned));
    } else {
      outputs.push_back(deliver(outputs.size()));
    }
  }
  return outputs;
}

device::Region Context::region_of(const Tensor& tensor) {
  return {Storage::buffer(tensor).get(),
          static_cast<std::size_t>(Storage::offset(tensor) * element_size(tensor.dtype()))};
}

void Context::set(SlotId id, Value value) {
  slots_[id].owned = std::move(value);
  slots_[id].value = &slots_[id].owned;
}

void Context::await(SlotId id) {
  SlotState& slot = slots_[id];
  if (const int device = std::exchange(slot.pending_device, -1); device >= 0) {
    Queue& queue = queues_[device];
    if (queue.closing_event == slot.pending_event) {
      drain(device);
    } else if (queue.busy) {
      queue.stream->wait(slot.pending_event);
    }
  }
  if (slot.resident_device >= 0 && slot.value == nullptr) {
    fetch_resident(id);
  }
}

device::Region Context::read_region(SlotId id) {
  await(id);
  if (schedule_->slots[id].home == Slot::Home::Arena) {
    return slots_[id].region;
  }
  if (const Tensor& tensor = slots_[id].value->tensor();
      !tensor.is_contiguous() || Storage::offset(tensor) < 0) {
    set(id, tensor.clone());
  }
  return region_of(slots_[id].value->tensor());
}

device::Region Context::write_region(SlotId id, const Shape& shape) {
  if (schedule_->slots[id].home == Slot::Home::Arena) {
    return slots_[id].region;
  }
  set(id, host_tensor_for(id, shape));
  return region_of(slots_[id].owned.tensor());
}

device::Stream& Context::stream_for_work(int device) {
  Queue& queue = queues_[device];
  if (!queue.stream) {
    queue.stream = environment_->devices[device]->create_stream();
  }
  queue.busy = true;
  queue.closing_event.reset();
  return *queue.stream;
}

void Context::drain(int device) {
  Queue& queue = queues_[device];
  if (std::exchange(queue.busy, false)) {
    queue.stream->wait(queue.closing_event ? *queue.closing_event : queue.stream->record());
  }
}

/// The run's first error is the one to report, but nothing may still write to what it frees.
void Context::drain_quietly() noexcept {
  for (int device = 0; device < std::ssize(queues_); ++device) {
    try {
      drain(device);
    } catch (const std::exception& error) {
      log(LogLevel::Debug, error.what());
    }
  }
}

void Context::release_values() noexcept {
  for (SlotState& slot : slots_) {
    slot.owned = {};
    slot.pending_device = -1;
    slot.destination = nullptr;
    if (std::exchange(slot.resident_device, -1) >= 0) {
      slot.resident = {};
    }
  }
  for (Queue& queue : queues_) {
    queue.follows_caller = false;
  }
}

}  // namespace offramp::runtime
