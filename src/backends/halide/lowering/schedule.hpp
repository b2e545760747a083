#pragma once

#include <map>
#include <string>
#include <vector>

#include "toolkits/gpu/loop_ir/kernel.hpp"

namespace offramp::halide {

/// What pipelines are made for.
struct Machine {
  bool is_gpu = false;
  /// The float32s in one of the CPU's vectors, and how many vector registers it has.
  int vector = 1;
  int registers = 16;
  int threads = 1;
};

/// The axes along which a kernel stores, innermost first.
std::vector<int> stored_axes(const gpu::Kernel& kernel);

/// How a pipeline walks its results.
struct Schedule {
  /// The results along the innermost axis that are computed together, as vectors on a CPU.
  int lanes = 1;
  /// The same along the next axis. A sum keeps all of these results in registers.
  int tile = 1;
  /// Whether the taps of a small window are unrolled.
  int unroll = 0;
  /// On a CPU, the tasks that the outer loops are cut into; on a GPU, the threads of a block.
  int parallel = 1;
  /// If not empty, the autoscheduler that decides instead.
  std::string autoscheduler = {};
};

/// As a schedule file has it, such as "lanes=32 tile=7 unroll=0 parallel=8".
std::string to_string(const Schedule& schedule);

Schedule default_schedule(const gpu::Kernel& kernel, const Machine& machine);

/// What the user has asked for in place of the defaults.
class ScheduleOverrides {
 public:
  /// `path` names a schedule file and `autoscheduler` one for all other nodes; either may be empty.
  /// Throws an InputError that names the line at fault.
  ScheduleOverrides(const std::string& path, const std::string& autoscheduler,
                    const Machine& machine);

  /// The schedule of a kernel that is made of these nodes.
  Schedule apply(Schedule schedule, const ir::Sources& sources) const;

 private:
  using Settings = std::vector<std::pair<std::string, std::string>>;

  void read_line(const std::string& line, const Machine& machine);

  std::string autoscheduler_;
  std::map<std::string, Settings> nodes_;
};

}  // namespace offramp::halide
