#include "platform/memory_limit.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "platform/cgroup.hpp"

namespace offramp {

std::size_t read_memory_limit(const std::string& root) {
  std::uint64_t tightest =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const Cgroup& group : own_cgroups("memory", root)) {
    // For no limit, v2 says "max" and v1 gives a number near 2^63.
    const char* file =
        group.version == Cgroup::Version::V2 ? "/memory.max" : "/memory.limit_in_bytes";
    if (const std::int64_t limit = leading_number(first_line(group.folder + file)); limit > 0) {
      tightest = std::min<std::uint64_t>(tightest, limit);
    }
  }
  return static_cast<std::size_t>(tightest);
}

std::size_t memory_limit() {
  static const std::size_t limit = read_memory_limit();
  return limit;
}

}  // namespace offramp
