#include "toolkits/gpu/host/host_copy.hpp"

#include <algorithm>
#include <cstring>

#include "platform/machine.hpp"
#include "support/checked.hpp"

namespace offramp::gpu {
namespace {

/// These fill the fastest bus.
constexpr int most_threads = 12;
/// Less is copied before a sleeping thread has woken.
constexpr std::size_t worth_sharing = std::size_t{2} << 20;
constexpr std::size_t piece_bytes = std::size_t{128} << 10;

}  // namespace

HostCopier::HostCopier(int threads)
    : pool_(std::min(threads > 0 ? threads : usable_cores(), most_threads)) {}

void HostCopier::share(std::size_t count, std::size_t bytes, FunctionRef<void(std::size_t)> task) {
  if (bytes >= worth_sharing) {
    Team(pool_).run(static_cast<std::int64_t>(count), [&](std::int64_t i, int) { task(i); });
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    task(i);
  }
}

void HostCopier::copy(const std::byte* from, std::byte* to, std::size_t bytes) {
  share(divide_up(bytes, piece_bytes), bytes, [&](std::size_t piece) {
    const std::size_t at = piece * piece_bytes;
    std::memcpy(to + at, from + at, std::min(piece_bytes, bytes - at));
  });
}

}  // namespace offramp::gpu
