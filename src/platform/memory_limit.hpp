#pragma once

#include <cstddef>
#include <string>

namespace offramp {

/// The bytes that this process may use: physical memory, or the tightest limit of its cgroup (v1 or
/// v2) and of that group's ancestors. `root` is put before every path that is read.
std::size_t read_memory_limit(const std::string& root = {});

/// The same, read once.
std::size_t memory_limit();

}  // namespace offramp
