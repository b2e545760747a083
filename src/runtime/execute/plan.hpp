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
  /// The host's arena, then each device's.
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

/// Makes the plans of a schedule and keeps the recent ones. Thread-safe.
class Planner {
 public:
  /// Both must outlive this.
  Planner(const Schedule& schedule, const Environment& environment);

  /// `key` holds the values of the stage's symbols. Throws an InputError if a guard fails.
  std::shared_ptr<const Plan> plan(int stage, const Shape& key, const Bindings& bindings);
  /// The plan that was last asked for; null if there is none yet.
  std::shared_ptr<const Plan> latest(int stage);

 private:
  const Schedule* schedule_;
  const Environment* environment_;
  std::mutex mutex_;
  std::vector<LruCache<Shape, std::shared_ptr<const Plan>>> caches_;
};

/// The position of a device's arena in `Plan::arena_bytes`; -1 is the host.
int arena_index(int device, const Environment& environment);
MemorySpace& arena_space(int arena, const Environment& environment);

}  // namespace offramp::runtime
