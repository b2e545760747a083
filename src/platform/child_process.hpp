#pragma once

#include <string>
#include <vector>

#include "platform/work_folder.hpp"

namespace offramp {

struct ProgramOutcome {
  /// Empty if the program succeeded; otherwise such as "exited with status 2".
  std::string failure;
  bool timed_out = false;
  /// The end of what it printed.
  std::string log = {};
};

/// Runs a program in `folder`. `command[0]` is its path, and no shell parses the arguments. Past
/// the time limit, it is killed along with the processes that it started.
ProgramOutcome run_program(std::vector<std::string> command, const WorkFolder& folder,
                           double seconds);

}  // namespace offramp
