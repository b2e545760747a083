#include "toolkits/gpu/loop_ir/schedule.hpp"

#include <algorithm>
#include <bit>

#include "support/checked.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::gpu {
namespace {

constexpr int max_lanes = 8;
constexpr int max_row_trips = 8;
constexpr int base_workgroup = 128;
/// With fewer threads than this on each core, a kernel is bound by latency, so more threads that
/// each do less finish sooner.
constexpr int busy_threads_per_core = 512;

std::int64_t extent(const Kernel& kernel, int axis) {
  return kernel.exprs()[axis].integer;
}

std::int64_t count_items(const Kernel& kernel, const Schedule& schedule) {
  std::int64_t items = 1;
  for (int id = 0; id < kernel.exprs().size(); ++id) {
    if (const Expr& it = kernel.exprs()[id];
        it.kind == Expr::Kind::Axis && it.role == AxisRole::Parallel) {
      items = checked_multiply(items, it.integer / schedule.unroll(id));
    }
  }
  return items;
}

/// The most lanes that some access can move at once along `axis`.
int useful_lanes(const Kernel& kernel, int axis) {
  int lanes = kernel.is_ragged(axis) ? 1 : max_lanes;
  while (extent(kernel, axis) % lanes != 0) {
    lanes /= 2;
  }
  const std::vector<bool> varies = kernel.varies_along(axis);
  int widest = 1;
  for (const Access& access : kernel.accesses()) {
    widest = std::max(widest, vector_width(access, axis, lanes, varies));
  }
  return widest;
}

/// Whether the first access that follows `axis` finds its neighbours so many elements apart.
bool has_stride_along(const Kernel& kernel, int axis, std::int64_t stride) {
  const std::vector<bool> varies = kernel.varies_along(axis);
  for (const Access& access : kernel.accesses()) {
    const auto follows = [&](const Term& term) { return varies[term.index]; };
    if (std::ranges::any_of(access.terms, follows)) {
      return std::ranges::any_of(access.terms, [&](const Term& term) {
        return follows(term) && std::abs(term.stride) == stride;
      });
    }
  }
  return false;
}

bool reduces_serially(const Kernel& kernel) {
  return !kernel.axes(AxisRole::Serial).empty() || !kernel.axes(AxisRole::Unrolled).empty();
}

class Scheduler {
 public:
  Scheduler(const Kernel& kernel, const Hardware& hardware)
      : kernel_(&kernel),
        hardware_(hardware),
        busy_threads_(std::int64_t{hardware.cores} * busy_threads_per_core),
        parallel_(kernel.axes(AxisRole::Parallel)),
        widest_(parallel_.empty() ? 1 : useful_lanes(kernel, parallel_.back())) {}

  std::vector<Schedule> propose() const {
    const std::vector<int> rows = kernel_->axes(AxisRole::Row);
    if (rows.empty()) {
      return reduces_serially(*kernel_) ? windows() : std::vector{pointwise(max_lanes)};
    }
    if (parallel_.empty() || has_stride_along(*kernel_, rows[0], 1)) {
      return {
          along_row(rows[0], {.vector_axis = rows[0], .lanes = useful_lanes(*kernel_, rows[0])})};
    }
    // Rows that are interleaved within one vector are read as if they were one.
    const Schedule lanes = pointwise(max_lanes);
    const bool are_interleaved = lanes.lanes == extent(*kernel_, lanes.vector_axis) &&
                                 has_stride_along(*kernel_, rows[0], lanes.lanes);
    return {are_interleaved ? along_row(rows[0], lanes) : across_rows(rows[0])};
  }

 private:
  Schedule pointwise(int lane_limit) const {
    Schedule schedule{.workgroup = base_workgroup};
    if (!parallel_.empty()) {
      schedule.vector_axis = parallel_.back();
      schedule.lanes = std::min(lane_limit, widest_);
    }
    schedule.items = count_items(*kernel_, schedule);
    return schedule;
  }

  /// Large images want wide threads that share taps, and small ones want many threads.
  std::vector<Schedule> windows() const {
    std::vector<Schedule> schedules;
    const bool shares_taps = parallel_.size() >= 2 && !kernel_->axes(AxisRole::Unrolled).empty();
    for (const int lanes : {8, 4, 2}) {
      for (const int tile : {1, 2, 4, 7}) {
        Schedule schedule = pointwise(lanes);
        if (tile > 1) {
          if (!shares_taps || tile * schedule.lanes > 32) {
            continue;
          }
          schedule.tile_axis = parallel_[parallel_.size() - 2];
          schedule.tile = tile;
          schedule.items = count_items(*kernel_, schedule);
          if (extent(*kernel_, schedule.tile_axis) % tile != 0 ||
              schedule.items * 4 < busy_threads_ || kernel_->is_ragged(schedule.tile_axis)) {
            continue;
          }
        }
        if (!contains(schedules, schedule)) {
          schedules.push_back(schedule);
        }
      }
    }
    return schedules;
  }

  /// Neighbouring threads read neighbouring parts of one row.
  Schedule along_row(int row, Schedule schedule) const {
    schedule.items = count_items(*kernel_, schedule);
    const std::int64_t vectors = extent(*kernel_, row) / schedule.unroll(row);
    int& group = schedule.group;
    while (group < vectors && group < hardware_.max_group &&
           (group < hardware_.subgroup || schedule.items * group < busy_threads_ ||
            vectors > group * (max_row_trips / 2))) {
      group *= 2;
    }
    return finished(schedule, vectors);
  }

  /// Neighbouring threads take neighbouring rows.
  Schedule across_rows(int row) const {
    Schedule schedule = pointwise(max_lanes);
    const auto items_per_core = static_cast<std::uint64_t>(schedule.items / hardware_.cores);
    const int spacing = static_cast<int>(
        std::clamp<std::uint64_t>(std::bit_floor(items_per_core), 2, hardware_.subgroup));
    int& group = schedule.group;
    while (group * 2 <= extent(*kernel_, row) && group * spacing < hardware_.max_group &&
           schedule.items * group < busy_threads_) {
      group *= 2;
    }
    schedule.spacing = group > 1 ? spacing : 1;
    return finished(schedule, extent(*kernel_, row));
  }

  static Schedule finished(Schedule schedule, std::int64_t row_steps) {
    const std::int64_t trips = divide_up(row_steps, schedule.group);
    schedule.row_trips = trips <= max_row_trips ? static_cast<int>(trips) : 0;
    schedule.workgroup = std::max(base_workgroup, schedule.group * schedule.spacing);
    return schedule;
  }

  const Kernel* kernel_;
  Hardware hardware_;
  std::int64_t busy_threads_;
  std::vector<int> parallel_;
  /// The useful lanes along the innermost of them.
  int widest_;
};

/// To a phase, its team is a GPU of one core.
Schedule team_schedule(const Kernel& kernel, Hardware hardware) {
  const int threads = hardware.max_group;
  Schedule schedule{.items = kernel.parallel_positions(), .group = threads, .workgroup = threads};
  hardware.cores = 1;
  for (const Kernel& phase : kernel.phases()) {
    schedule.phases.emplace_back(Scheduler(phase, hardware).propose().front()).workgroup = threads;
  }
  return schedule;
}

}  // namespace

std::int64_t Schedule::workgroups() const {
  return divide_up(items, workgroup / group);
}

std::vector<Schedule> propose_schedules(const Kernel& kernel, const Hardware& hardware) {
  return kernel.phases().empty() ? Scheduler(kernel, hardware).propose()
                                 : std::vector{team_schedule(kernel, hardware)};
}

std::vector<Schedule> reserve_schedules(const Kernel& kernel, const Schedule& best) {
  if (!kernel.phases().empty()) {
    return {};
  }
  Schedule plain{.vector_axis = best.vector_axis, .workgroup = base_workgroup};
  if (const std::vector<int> rows = kernel.axes(AxisRole::Row); !rows.empty()) {
    plain.spacing = has_stride_along(kernel, rows[0], 1) ? 1 : 8;
    plain.group = base_workgroup / plain.spacing;
  }
  std::vector<Schedule> schedules;
  for (const int lanes : {best.lanes, 1}) {
    plain.lanes = lanes;
    plain.items = count_items(kernel, plain);
    if (plain != best && !contains(schedules, plain)) {
      schedules.push_back(plain);
    }
  }
  return schedules;
}

Schedule epilogue_schedule(const Kernel& kernel, int lanes) {
  Schedule schedule{.lanes = lanes};
  if (const std::vector<int> axes = kernel.axes(AxisRole::Parallel); !axes.empty()) {
    schedule.vector_axis = axes.back();
  }
  schedule.items = count_items(kernel, schedule);
  return schedule;
}

int vector_width(const Access& access, int axis, int lanes, const std::vector<bool>& varies) {
  const std::int64_t element = element_size(access.dtype);
  std::int64_t steps = (access.location.offset / element) | (vector_bytes / element) | lanes;
  int contiguous_terms = 0;
  for (const Term& term : access.terms) {
    if (term.index == axis && term.stride == 1) {
      ++contiguous_terms;
    } else if (varies[term.index]) {
      return 1;
    } else {
      steps |= term.stride;
    }
  }
  return contiguous_terms == 1 ? 1 << std::countr_zero(static_cast<std::uint64_t>(steps)) : 1;
}

}  // namespace offramp::gpu
