#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/compile/schedule.hpp"
#include "support/lru_cache.hpp"

namespace offramp::runtime {

/// One stage at one binding of its symbols. Immutable, and shared by threads.
struct Plan {
  struct StepPlan {
    /// Null unless the step is a Kernel.
    std::unique_ptr<device::Kernel> kernel = {};
    std::size_t scratch_offset = 0;
    /// Of the step's outputs; empty for an Evaluate step.
    std::vector<Shape> shapes = {};
  };

  std::vector<StepPlan> steps;
  /// Beside `Stage::arena_slots`.
  std::vector<std::size_t> offsets;
  /// By `arena_index`.
  std::vector<std::size_t> arena_bytes;
  std::vector<std::pair<SlotId, Value>> per_shape_values;
};

/// A partition compiled symbolically, but not for these shapes.
class SpecialiseError : public device::CompileError {
 public:
  SpecialiseError(const device::CompileError& cause, const Schedule& schedule, const Step& step,
                  Bindings bindings)
      : device::CompileError(cause),
        schedule(&schedule),
        step(&step),
        bindings(std::make_shared<Bindings>(std::move(bindings))) {}

  const Schedule* schedule;
  const Step* step;
  std::shared_ptr<const Bindings> bindings;
};

/// Owns a schedule, makes its plans, and keeps the recent ones. Thread-safe.
class Planner {
 public:
  /// `environment` must outlive this.
  Planner(Schedule schedule, const Environment& environment);

  const Schedule& schedule() const { return schedule_; }

  /// `key` holds the values of the stage's symbols. Throws an InputError if a guard fails.
  std::shared_ptr<const Plan> plan(int stage, const Shape& key, const Bindings& bindings);
  /// The plan that was last asked for; null if there is none yet.
  std::shared_ptr<const Plan> latest(int stage);

 private:
  Schedule schedule_;
  const Environment* environment_;
  std::mutex mutex_;
  std::vector<LruCache<Shape, std::shared_ptr<const Plan>>> caches_;
};

constexpr int arena_index(MemoryId memory) {
  return memory - on_host;
}

}  // namespace offramp::runtime
