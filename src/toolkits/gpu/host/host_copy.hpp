#pragma once

#include <cstddef>

namespace offramp::gpu {

/// How many threads should share a copy to or from staging memory. One core copies what is not in
/// its caches far slower than the bus takes it.
std::size_t threads_to_copy(std::size_t bytes);

/// `memcpy` on that many threads.
void copy_on_host(const std::byte* from, std::byte* to, std::size_t bytes);

}  // namespace offramp::gpu
