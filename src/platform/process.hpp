#pragma once

#include <cstdint>
#include <vector>

namespace offramp {

int process_id();

/// The most memory that this process has had resident, in bytes.
std::int64_t peak_resident_bytes();

bool errors_go_to_terminal();

/// Becomes the program that `command[0]` names on the PATH. Returns only if that fails.
void replace_process(std::vector<const char*> command);

}  // namespace offramp
