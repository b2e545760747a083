#include "runtime/execute/context.hpp"

#include <utility>

#include "runtime/execute/evaluate_task.hpp"
#include "runtime/execute/explain.hpp"
#include "runtime/execute/step_costs.hpp"
#include "support/timing.hpp"
#include "tensor/dtype.hpp"

namespace offramp::runtime {
namespace {

/// Recorded commands take device memory, so a context keeps fewer plans than the planner does.
constexpr std::size_t plans_in_use_per_stage = 16;

}  // namespace

Context::Context(std::shared_ptr<PlanCache> planner, Streams& streams,
                 const Environment& environment)
    : planner_(std::move(planner)),
      schedule_(&planner_->schedule()),
      streams_(&streams),
      environment_(&environment),
      slots_(schedule_->slots.size()) {
  stages_.reserve(schedule_->stages.size());
  for (std::size_t i = 0; i < schedule_->stages.size(); ++i) {
    stages_.push_back({{}, LruCache<Shape, PlanInUse>(plans_in_use_per_stage)});
    stages_.back().arenas.resize(environment.devices.size() + 1);
  }
  for (std::size_t id = 0; id < slots_.size(); ++id) {
    if (schedule_->slots[id].home == Slot::Home::Constant) {
      slots_[id].value = &schedule_->slots[id].constant;
    }
  }
}

std::vector<Value> Context::run(std::span<const Value> inputs, const Bindings& outer,
                                const RunControl& control, std::span<const Tensor> into) {
  const auto release = [](Context* context) { context->release_values(); };
  const std::unique_ptr<Context, decltype(release)> releases_values(this);
  if (schedule_->uploads_from_arena) {
    streams_->drain();
  }
  begin(inputs, outer, into);
  for (int number = 0; number < std::ssize(stages_); ++number) {
    run_stage(number, control);
  }
  return take_outputs();
}

void Context::begin(std::span<const Value> inputs, const Bindings& outer,
                    std::span<const Tensor> into) {
  bindings_.clear();
  for (const Dim& symbol : schedule_->captured_symbols) {
    bindings_.bind(symbol, outer(symbol));
  }
  bind_inputs(*schedule_, inputs, bindings_);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const SlotId id = schedule_->inputs[i];
    slots_[id].value = &inputs[i];
    if (!streams_->lies_in(inputs[i], schedule_->slots[id].memory)) {
      set(id, inputs[i]);
    }
  }
  for (std::size_t i = 0; i < into.size(); ++i) {
    if (into[i].dtype() != DType::Undefined) {
      slots_[schedule_->outputs[i]].destination = &into[i];
    }
  }
}

void Context::run_stage(int number, const RunControl& control) {
  const std::vector<Task>& tasks = schedule_->stages[number].tasks;
  PlanInUse& used = enter_stage(number);
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    control.throw_if_stopped();
    const Task& task = tasks[i];
    const StagePlan::TaskPlan& planned = used.plan->tasks[i];
    if (task.kind == Task::Kind::Kernel) {
      const int arena = arena_index(environment_->memory_of(task.device));
      run_kernel(task, planned, {stages_[number].arenas[arena].get(), planned.scratch_offset},
                 used.states[i], control);
    } else if (task.kind == Task::Kind::Evaluate) {
      run_evaluation(task, control);
    } else {
      run_transfer(task, planned);
    }
    for (const SlotId id : task.releases) {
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
    std::shared_ptr<const StagePlan> plan = planner_->plan(number, key_, bindings_);
    if (state.plans.is_full()) {
      streams_->drain();  // An earlier trip of a loop may still be using the plan that goes.
    }
    used = &state.plans.insert(key_, {std::move(plan), {}});
    used->states.resize(stage.tasks.size());
  }
  const StagePlan& plan = *used->plan;

  for (MemoryId memory = on_host; memory < std::ssize(environment_->devices); ++memory) {
    const std::shared_ptr<Buffer>& buffer = state.arenas[arena_index(memory)];
    if (plan.arena_bytes[arena_index(memory)] > (buffer ? buffer->size() : 0)) {
      grow_arena(state, memory, plan.arena_bytes[arena_index(memory)]);
    }
  }
  for (std::size_t i = 0; i < stage.arena_slots.size(); ++i) {
    const SlotId id = stage.arena_slots[i];
    slots_[id].region = {state.arenas[arena_index(schedule_->slots[id].memory)].get(),
                         plan.offsets[i]};
  }
  for (const auto& [id, value] : plan.per_shape_values) {
    slots_[id].value = &value;
  }
  return *used;
}

void Context::grow_arena(StageState& stage, MemoryId memory, std::size_t bytes) {
  std::shared_ptr<Buffer>& buffer = stage.arenas[arena_index(memory)];
  if (buffer) {
    streams_->drain();
    for (auto& [key, used] : stage.plans) {
      std::ranges::fill(used.states, nullptr);
    }
    buffer.reset();
  }
  buffer = allocate_working_memory(memory, bytes, *environment_);
}

void Context::run_kernel(const Task& task, const StagePlan::TaskPlan& planned,
                         device::Region scratch, std::unique_ptr<device::KernelState>& state,
                         const RunControl& control) {
  regions_.clear();
  for (const SlotId id : task.inputs) {
    regions_.push_back(read_region(id));
  }
  for (std::size_t i = 0; i < task.outputs.size(); ++i) {
    regions_.push_back(write_region(task.outputs[i], planned.shapes[i]));
  }
  for (const auto& [input, output] : task.updates) {
    const device::Region from = regions_[input];
    const device::Region to = regions_[task.inputs.size() + output];
    if (from.buffer != to.buffer || from.offset != to.offset) {
      const DType dtype = schedule_->slots[task.outputs[output]].type.dtype;
      streams_->for_work(task.device)
          .copy(from, to, storage_size(dtype, element_count(planned.shapes[output])));
    }
  }
  const std::vector<device::StepInfo> infos =
      control.profile != nullptr ? planned.kernel->steps() : std::vector<device::StepInfo>();
  std::vector<double> seconds(infos.size(), 0);
  const std::span<const device::Region> regions = regions_;
  try {
    planned.kernel->enqueue(
        streams_->for_work(task.device),
        {regions.first(task.inputs.size()), regions.subspan(task.inputs.size()), scratch, seconds},
        state);
  } catch (const device::RunRefusal& refusal) {
    throw TaskRefusal(refusal, task);
  }

  const device::Device& device = *environment_->devices[task.device];
  if (device.memory().is_host()) {
    streams_->drain(task.device);  // No download follows that the next task could wait for.
  }
  for (std::size_t i = 0; i < infos.size(); ++i) {
    control.profile->push_back(
        {device.name(), infos[i].kernel, node_names(infos[i].sources), seconds[i]});
  }
  if (!infos.empty()) {
    add_costs(*control.graph, task.nodes, bindings_,
              std::span(*control.profile).last(infos.size()));
  }
}

void Context::run_transfer(const Task& task, const StagePlan::TaskPlan& planned) {
  const bool is_upload = task.kind == Task::Kind::Upload;
  for (std::size_t i = 0; i < task.inputs.size(); ++i) {
    const device::Region from = read_region(task.inputs[i]);
    const device::Region to = write_region(task.outputs[i], planned.shapes[i], !is_upload);
    const SlotId host_side = is_upload ? task.inputs[i] : task.outputs[i];
    const Slot& slot = schedule_->slots[host_side];
    streams_->transfer(from, to, storage_size(slot.type.dtype, element_count(planned.shapes[i])));
    if (slot.home != Slot::Home::Arena) {
      streams_->hold(task.device, slots_[host_side].value->tensor());
    }
    slots_[task.outputs[i]].awaits_download = !is_upload;
  }
  streams_->flush_downloads();
}

void Context::run_evaluation(const Task& task, const RunControl& control) {
  std::vector<Value> inputs(task.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const SlotId id = task.inputs[i]; id != no_slot) {
      await(id);
      inputs[i] = *slots_[id].value;
    }
    if (task.control) {
      streams_->move(inputs[i], task.control->ports().inputs[i]);
    }
  }
  if (task.control) {
    streams_->await_downloads();
  }
  const std::optional<Stopwatch> stopwatch =
      control.profile != nullptr && !task.control ? std::optional(Stopwatch()) : std::nullopt;
  std::vector<Value> outputs =
      evaluate_task(task, *schedule_, std::move(inputs), bindings_, environment_->limits, control);
  const bool has_input = !task.inputs.empty() && task.inputs.front() != no_slot;
  bind_task_symbols(task, *schedule_, has_input ? slots_[task.inputs.front()].value : nullptr,
                    outputs, bindings_);
  for (std::size_t i = 0; i < task.outputs.size(); ++i) {
    set(task.outputs[i], std::move(outputs[i]));
  }
  if (stopwatch) {
    control.profile->push_back(evaluation_time(*task.node, stopwatch->seconds(), *environment_));
    add_costs(*control.graph, task.nodes, bindings_, std::span(*control.profile).last(1));
  }
}

std::vector<Value> Context::take_outputs() {
  // Reserved, so that a slot which is several outputs can point at the first of them.
  std::vector<Value> outputs;
  outputs.reserve(schedule_->outputs.size());
  for (const SlotId id : schedule_->outputs) {
    await(id);
    if (SlotState& slot = slots_[id]; slot.value == &slot.owned) {
      slot.value = &outputs.emplace_back(std::move(slot.owned));
    } else {
      outputs.push_back(*slot.value);
    }
  }
  return outputs;
}

void Context::set(SlotId id, Value value) {
  SlotState& slot = slots_[id];
  if (const MemoryId memory = schedule_->slots[id].memory; !streams_->lies_in(value, memory)) {
    streams_->move(value, memory);
    slot.awaits_download = memory == on_host;
  }
  slot.owned = std::move(value);
  slot.value = &slot.owned;
}

void Context::await(SlotId id) {
  if (std::exchange(slots_[id].awaits_download, false)) {
    streams_->await_downloads();
  }
}

device::Region Context::read_region(SlotId id) {
  await(id);
  if (schedule_->slots[id].home == Slot::Home::Arena) {
    return slots_[id].region;
  }
  if (const Tensor& tensor = slots_[id].value->tensor(); !is_dense(tensor)) {
    set(id, tensor.clone());
  }
  return region_of(slots_[id].value->tensor());
}

device::Region Context::write_region(SlotId id, const Shape& shape, bool is_download) {
  const Slot& slot = schedule_->slots[id];
  if (slot.home == Slot::Home::Arena) {
    return slots_[id].region;
  }
  const Tensor* given = slots_[id].destination;
  const bool suits = given != nullptr && streams_->memory_of(*given) == slot.memory &&
                     given->dtype() == slot.type.dtype && given->shape() == shape &&
                     is_dense(*given);
  set(id, suits         ? *given
          : is_download ? streams_->allocate_download(slot.type.dtype, shape)
                        : streams_->allocate(slot.memory, slot.type.dtype, shape));
  return region_of(slots_[id].owned.tensor());
}

void Context::release_values() noexcept {
  for (SlotState& slot : slots_) {
    slot.owned = {};
    slot.awaits_download = false;
    slot.destination = nullptr;
  }
}

}  // namespace offramp::runtime
