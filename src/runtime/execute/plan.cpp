#include "runtime/execute/plan.hpp"

#include <algorithm>
#include <unordered_map>

#include "device/memory_plan.hpp"
#include "ir/evaluation.hpp"
#include "runtime/execute/evaluate_task.hpp"
#include "support/ranges.hpp"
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
                              const Bindings& bindings, const Limits& limits, StagePlan& plan) {
  std::unordered_map<SlotId, Value> made;
  const auto value_of = [&](SlotId id) {
    const auto found = made.find(id);
    return found == made.end() ? schedule.slots[id].constant : found->second;
  };
  for (const Task& task : stage.per_shape_steps) {
    auto inputs = transformed<std::vector<Value>>(
        task.inputs, [&](const SlotId id) { return id == no_slot ? Value() : value_of(id); });
    const std::vector<Value> outputs =
        evaluate_task(task, schedule, std::move(inputs), bindings, limits, {});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Value& value = made[task.outputs[i]] = outputs[i].tensor().contiguous();
      plan.per_shape_values.emplace_back(task.outputs[i], value);
    }
  }
}

StagePlan::TaskPlan plan_step(const Schedule& schedule, const Task& task, const Bindings& bindings,
                              const Limits& limits) {
  StagePlan::TaskPlan planned;
  if (task.kind == Task::Kind::Evaluate) {
    return planned;
  }
  for (const SlotId id : task.outputs) {
    planned.shapes.push_back(bindings(schedule.slots[id].type.shape));
    if (schedule.slots[id].memory == on_host) {
      ir::check_allocation(bytes_of(schedule.slots[id], bindings), limits.max_allocation);
    }
  }
  if (task.kind == Task::Kind::Kernel) {
    try {
      planned.kernel = task.executable->specialise(bindings);
    } catch (const device::CompileError& error) {
      throw SpecialiseError(error, schedule, task, bindings);
    }
  }
  return planned;
}

/// A kernel's scratch is a value that lives for one task.
void plan_arena(MemoryId memory, const Schedule& schedule, const Stage& stage,
                const Bindings& bindings, const Environment& environment, StagePlan& plan) {
  std::vector<device::Lifetime> blocks;
  std::vector<std::size_t*> offsets;
  for (std::size_t i = 0; i < stage.arena_slots.size(); ++i) {
    const Slot& slot = schedule.slots[stage.arena_slots[i]];
    if (slot.memory == memory) {
      blocks.push_back({bytes_of(slot, bindings), slot.first, slot.last});
      offsets.push_back(&plan.offsets[i]);
    }
  }
  for (int i = 0; i < std::ssize(stage.tasks); ++i) {
    if (plan.tasks[i].kernel && environment.memory_of(stage.tasks[i].device) == memory) {
      blocks.push_back({plan.tasks[i].kernel->scratch_bytes(), i, i});
      offsets.push_back(&plan.tasks[i].scratch_offset);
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

StagePlan make_plan(const Schedule& schedule, const Stage& stage, const Bindings& bindings,
                    const Environment& environment) {
  for (const ir::Guard& guard : stage.guards) {
    guard.check(bindings);
  }
  StagePlan plan;
  evaluate_per_shape_steps(schedule, stage, bindings, environment.limits, plan);
  for (const Task& task : stage.tasks) {
    plan.tasks.push_back(plan_step(schedule, task, bindings, environment.limits));
  }
  plan.offsets.resize(stage.arena_slots.size());
  for (MemoryId memory = on_host; memory < std::ssize(environment.devices); ++memory) {
    plan_arena(memory, schedule, stage, bindings, environment, plan);
  }
  return plan;
}

}  // namespace

PlanCache::PlanCache(Schedule schedule, const Environment& environment)
    : schedule_(std::move(schedule)), environment_(&environment) {
  for (std::size_t i = 0; i < schedule_.stages.size(); ++i) {
    caches_.emplace_back(plans_per_stage);
  }
}

std::shared_ptr<const StagePlan> PlanCache::latest(int stage) {
  const std::scoped_lock lock(mutex_);
  return caches_[stage].begin() == caches_[stage].end() ? nullptr : caches_[stage].begin()->second;
}

std::shared_ptr<const StagePlan> PlanCache::plan(int stage, const Shape& key,
                                                 const Bindings& bindings) {
  std::unique_lock lock(mutex_);
  if (const auto* cached = caches_[stage].find(key)) {
    return *cached;
  }
  // Planning may compile for seconds, which must not hold up the runs whose plans exist.
  lock.unlock();
  auto made = std::make_shared<const StagePlan>(
      make_plan(schedule_, schedule_.stages[stage], bindings, *environment_));
  lock.lock();
  if (const auto* raced = caches_[stage].find(key)) {
    return *raced;
  }
  caches_[stage].insert(key, made);
  return made;
}

}  // namespace offramp::runtime
