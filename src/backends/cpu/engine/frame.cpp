#include "backends/cpu/engine/frame.hpp"

namespace offramp::cpu {
namespace {

/// About two microseconds of copying, which is what handing out a job and joining it costs.
constexpr Index min_task_cost = 8192;
/// Enough for a thread that falls behind to be relieved.
constexpr Index tasks_per_thread = 8;

}  // namespace

std::byte* Frame::address(Location location) const {
  if (location.block < 0) {
    return nullptr;
  }
  const device::Region region = layout_->resolve(location, *arguments_);
  return region.buffer == nullptr ? nullptr : region.address();
}

void Frame::for_ranges(Index count, Index item_cost, RangeTask task) const {
  if (count == 0) {
    return;
  }
  const Index threads = target_->threads;
  const Index most = threads == 1 ? 1 : std::min(count, threads * tasks_per_thread);
  Index tasks = std::clamp<Index>(count * item_cost / min_task_cost, 1, most);
  if (tasks > threads) {
    tasks -= tasks % threads;
  }
  team_->run(tasks, [&](Index i, int thread) {
    task(start_of_part(count, tasks, i), start_of_part(count, tasks, i + 1), thread);
  });
}

}  // namespace offramp::cpu
