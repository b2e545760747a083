#pragma once

#include <cstdint>
#include <vector>

#include "toolkits/gpu/loop_ir/kernel.hpp"

namespace offramp::gpu {

/// The widest load or store, and the alignment that every block of memory must have.
inline constexpr int vector_bytes = 16;

struct Hardware {
  /// Threads that run in lockstep.
  int subgroup = 32;
  /// Cores that each run whole workgroups.
  int cores = 1;
  /// The most threads that share a row: a power of two, at least 128.
  int max_group = 512;
};

/// How the axes of a kernel meet threads.
///
/// The parallel axes, less what one thread unrolls, are flattened into *items*. Each item belongs
/// to a *group* of threads, whose *members* share the row axis.
struct Schedule {
  /// Each thread takes `lanes` neighbours along this axis, as vectors wherever memory allows.
  int vector_axis = -1;
  int lanes = 1;
  /// Each thread also takes `tile` neighbours along this parallel axis, which share their loads.
  int tile_axis = -1;
  int tile = 1;
  std::int64_t items = 1;
  int group = 1;
  /// The distance between the members of a group. Threads between them take the next items.
  int spacing = 1;
  /// Threads per workgroup: a multiple of `group * spacing`.
  int workgroup = 1;
  /// How often a member steps along the row, if that loop is unrolled; otherwise zero.
  int row_trips = 0;
  /// For a kernel of phases, whose groups are its teams: how a team shares out each.
  std::vector<Schedule> phases = {};

  /// The positions along a parallel axis that one thread takes.
  int unroll(int axis) const { return axis == vector_axis ? lanes : axis == tile_axis ? tile : 1; }
  std::int64_t workgroups() const;

  friend bool operator==(const Schedule&, const Schedule&) = default;
};

/// Schedules worth timing, the most promising first.
std::vector<Schedule> propose_schedules(const Kernel& kernel, const Hardware& hardware);

/// Schedules that depend less on the sizes than `best` does. The last does not depend on them.
std::vector<Schedule> reserve_schedules(const Kernel& kernel, const Schedule& best);

/// For an epilogue: one thread takes `lanes` neighbours along the innermost axis.
Schedule epilogue_schedule(const Kernel& kernel, int lanes);

/// How many of `lanes` neighbours along `axis` one aligned vector can move. `varies` is
/// `Kernel::varies_along(axis)`.
int vector_width(const Access& access, int axis, int lanes, const std::vector<bool>& varies);

}  // namespace offramp::gpu
