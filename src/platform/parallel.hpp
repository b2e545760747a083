#pragma once

#include <cstddef>
#include <functional>

namespace offramp {

/// Each compilation takes some hundred megabytes, so a large host is not filled.
constexpr std::size_t most_compiler_threads = 16;

/// Runs `job(0)` to `job(count - 1)` on this thread and others of its own, for work that takes much
/// longer than starting them. When all jobs have ended it rethrows the first error.
void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& job,
                     std::size_t most_threads = most_compiler_threads);

}  // namespace offramp
