#include "runtime/execute/plan.hpp"

#include <algorithm>
#include <unordered_map>

#include "device/memory_plan.hpp"
#include "ir/evaluation.hpp"
#include "runtime/execute/evaluate_step.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace offramp::runtime {
namespace {

/// Covers the batch sizes and lengths that a server sees again and again, and bounds the memory
/// that an endless variety takes.
constexpr std::size_t plans_per_stage = 64;

std::size_t bytes_of(const Slot& slot, const Bindings& bindings) {
  return storage_size(slot.type.dtype, element_count(bindings(slot.type.shape)));
}

void evaluate_per_shape_steps(const Schedule& schedule, const Stage& stage,
                              const Bindings& bindings, const Limits& limits, Plan& plan) {
  std::unordered_map<SlotId, Value> made;
  const auto value_of = [&](SlotId id) {
    const auto found = made.find(id);
    return found == made.end() ? schedule.slots[id].constant : found->second;
  };
  for (const Step& step : stage.per_shape_steps) {
    std::vector<Value> inputs;
    inputs.reserve(step.inputs.size());
    for (const SlotId id : step.inputs) {
      inputs.push_back(id == no_slot ? Value() : value_of(id));
    }
    const std::vector<Value> outputs =
        evaluate_step(step, schedule, std::move(inputs), bindings, limits, {});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Value& value = made[step.outputs[i]] = outputs[i].tensor().contiguous();
      plan.per_shape_values.emplace_back(step.outputs[i], value);
    }
  }
}

Plan::StepPlan plan_step(const Schedule& schedule, const Step& step, const Bindings& bindings,
                         const Limits& limits) {
  Plan::StepPlan planned;
  if (step.kind == Step::Kind::Evaluate) {
    return planned;
  }
  for (const SlotId id : step.outputs) {
    planned.shapes.push_back(bindings(schedule.slots[id].type.shape));
    if (schedule.slots[id].memory == on_host) {
      ir::check_allocation(bytes_of(schedule.slots[id], bindings), limits.max_allocation);
    }
  }
  if (step.kind == Step::Kind::Kernel) {
    try {
      planned.kernel = step.executable->specialise(bindings);
    } catch (const device::CompileError& error) {
      throw SpecialiseError(error, schedule, step, bindings);
    }
  }
  return planned;
}

/// A kernel's scratch is a value that lives for one step.
void plan_arena(MemoryId memory, const Schedule& schedule, const Stage& stage,
                const Bindings& bindings, const Environment& environment, Plan& plan) {
  std::vector<device::Lifetime> blocks;
  std::vector<std::size_t*> offsets;
  for (std::size_t i = 0; i < stage.arena_slots.size(); ++i) {
    const Slot& slot = schedule.slots[stage.arena_slots[i]];
    if (slot.memory == memory) {
      blocks.push_back({bytes_of(slot, bindings), slot.first, slot.last});
      offsets.push_back(&plan.offsets[i]);
    }
  }
  for (int i = 0; i < std::ssize(stage.steps); ++i) {
    if (plan.steps[i].kernel && environment.memory_of(stage.steps[i].device) == memory) {
      blocks.push_back({plan.steps[i].kernel->scratch_bytes(), i, i});
      offsets.push_back(&plan.steps[i].scratch_offset);
    }
  }
  const device::MemoryPlan packed =
      device::plan_memory(blocks, environment.space(memory).alignment());
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    *offsets[i] = packed.offsets[i];
  }
  // Even empty blocks need a buffer to point at.
  plan.arena_bytes.push_back(blocks.empty() ? 0 : std::max<std::size_t>(packed.bytes, 1));
  if (memory == on_host || environment.limits.max_allocation != 0) {
    ir::check_allocation(packed.bytes, environment.limits.max_allocation);
  }
}

Plan make_plan(const Schedule& schedule, const Stage& stage, const Bindings& bindings,
               const Environment& environment) {
  for (const ir::Guard& guard : stage.guards) {
    guard.check(bindings);
  }
  Plan plan;
  evaluate_per_shape_steps(schedule, stage, bindings, environment.limits, plan);
  for (const Step& step : stage.steps) {
    plan.steps.push_back(plan_step(schedule, step, bindings, environment.limits));
  }
  plan.offsets.resize(stage.arena_slots.size());
  for (MemoryId memory = on_host; memory < std::ssize(environment.devices); ++memory) {
    plan_arena(memory, schedule, stage, bindings, environment, plan);
  }
  return plan;
}

}  // namespace

Planner::Planner(Schedule schedule, const Environment& environment)
    : schedule_(std::move(schedule)), environment_(&environment) {
  for (std::size_t i = 0; i < schedule_.stages.size(); ++i) {
    caches_.emplace_back(plans_per_stage);
  }
}

std::shared_ptr<const Plan> Planner::latest(int stage) {
  const std::scoped_lock lock(mutex_);
  return caches_[stage].begin() == caches_[stage].end() ? nullptr : caches_[stage].begin()->second;
}

std::shared_ptr<const Plan> Planner::plan(int stage, const Shape& key, const Bindings& bindings) {
  std::unique_lock lock(mutex_);
  if (const auto* cached = caches_[stage].find(key)) {
    return *cached;
  }
  // Planning may compile for seconds, which must not hold up the runs whose plans exist.
  lock.unlock();
  auto made = std::make_shared<const Plan>(
      make_plan(schedule_, schedule_.stages[stage], bindings, *environment_));
  lock.lock();
  if (const auto* raced = caches_[stage].find(key)) {
    return *raced;
  }
  caches_[stage].insert(key, made);
  return made;
}

}  // namespace offramp::runtime
