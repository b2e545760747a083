#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/compile/schedule.hpp"
#include "support/lru_cache.hpp"

namespace offramp::runtime {

/// One stage at one binding of its symbols. Immutable, and shared by threads.
struct StagePlan {
  struct TaskPlan {
    /// Null unless the task is a Kernel.
    std::unique_ptr<device::Kernel> kernel = {};
    std::size_t scratch_offset = 0;
    /// Of the task's outputs; empty for an Evaluate task.
    std::vector<Shape> shapes = {};
  };

  std::vector<TaskPlan> tasks;
  /// Beside `Stage::arena_slots`.
  std::vector<std::size_t> offsets;
  /// By `arena_index`.
  std::vector<std::size_t> arena_bytes;
  std::vector<std::pair<SlotId, Value>> per_shape_values;
};

/// A partition compiled symbolically, but not for these shapes.
class SpecialiseError : public device::CompileError {
 public:
  SpecialiseError(const device::CompileError& cause, const Schedule& schedule, const Task& task,
                  Bindings bindings)
      : device::CompileError(cause),
        schedule(&schedule),
        task(&task),
        bindings(std::make_shared<Bindings>(std::move(bindings))) {}

  const Schedule* schedule;
  const Task* task;
  std::shared_ptr<const Bindings> bindings;
};

/// Owns a schedule, makes its plans, and keeps the recent ones. Thread-safe.
class PlanCache {
 public:
  /// `environment` must outlive this.
  PlanCache(Schedule schedule, const Environment& environment);

  const Schedule& schedule() const { return schedule_; }

  /// `key` holds the values of the stage's symbols. Throws an InputError if a guard fails.
  std::shared_ptr<const StagePlan> plan(int stage, const Shape& key, const Bindings& bindings);
  /// The plan that was last asked for; null if there is none yet.
  std::shared_ptr<const StagePlan> latest(int stage);

 private:
  Schedule schedule_;
  const Environment* environment_;
  std::mutex mutex_;
  std::vector<LruCache<Shape, std::shared_ptr<const StagePlan>>> caches_;
};

constexpr int arena_index(MemoryId memory) {
  return memory - on_host;
}

}  // namespace offramp::runtime
