#pragma once

#include <algorithm>
#include <functional>

#include "backends/cpu/engine/target.hpp"
#include "device/layout_planner.hpp"
#include "platform/denormals.hpp"
#include "platform/thread_pool.hpp"

namespace offramp::cpu {

using device::Location;
using device::View;

/// Scratch memory of which every thread has its own: so many bytes into that thread's region.
struct Workspace {
  Index offset = 0;
};

/// Where the threads' regions lie in the scratch memory. Each keeps the same one through all steps,
/// since writing to lines that another core holds costs more than the work of a small layer.
struct ThreadRegions {
  Index start = 0;
  Index stride = 0;
};

/// Rows of contiguous elements, `stride` elements apart.
struct Matrix {
  Location location;
  Index stride = 0;
};

/// What a step works with during one run.
class Frame {
 public:
  using RangeTask = FunctionRef<void(Index begin, Index end, int thread)>;

  Frame(const Processor& target, const device::Layout& layout, ThreadRegions regions,
        const device::Arguments& arguments, Team& team)
      : target_(&target),
        layout_(&layout),
        regions_(regions),
        arguments_(&arguments),
        team_(&team) {}

  const Processor& target() const { return *target_; }
  const Kernels& kernels() const { return *target_->kernels; }
  Team& team() const { return *team_; }

  /// Null for a location that was never set.
  template <class T = float>
  T* at(Location location) const {
    return reinterpret_cast<T*>(address(location));
  }
  template <class T = float>
  T* at(const Workspace& workspace, int thread) const {
    return reinterpret_cast<T*>(arguments_->scratch.address() + regions_.start +
                                thread * regions_.stride + workspace.offset);
  }

  /// Shares out `count` items, each about as much work as copying `item_cost` floats. Small jobs
  /// stay on the calling thread.
  void for_ranges(Index count, Index item_cost, RangeTask task) const;

 private:
  std::byte* address(Location location) const;

  const Processor* target_;
  const device::Layout* layout_;
  ThreadRegions regions_;
  const device::Arguments* arguments_;
  Team* team_;
};

/// Does the work of one step, and allocates nothing.
using Action = std::function<void(const Frame&)>;

/// For the steps that multiply by weights, where one denormal would be met in every row.
template <class Function>
Action flushing_denormals(Function function) {
  return [function = std::move(function)](const Frame& frame) {
    const DenormalScope scope(Denormals::Flushed);
    function(frame);
  };
}

}  // namespace offramp::cpu
