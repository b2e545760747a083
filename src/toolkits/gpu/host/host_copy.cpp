#include "toolkits/gpu/host/host_copy.hpp"

#include <algorithm>
#include <cstring>

#include "platform/parallel.hpp"
#include "support/checked.hpp"

namespace offramp::gpu {

std::size_t threads_to_copy(std::size_t bytes) {
  return std::clamp<std::size_t>(bytes / (std::size_t{2} << 20), 1, 8);
}

void copy_on_host(const std::byte* from, std::byte* to, std::size_t bytes) {
  constexpr std::size_t piece_bytes = std::size_t{1} << 20;
  const auto copy_piece = [&](std::size_t piece) {
    const std::size_t at = piece * piece_bytes;
    std::memcpy(to + at, from + at, std::min(piece_bytes, bytes - at));
  };
  run_in_parallel(divide_up(bytes, piece_bytes), copy_piece, threads_to_copy(bytes));
}

}  // namespace offramp::gpu
