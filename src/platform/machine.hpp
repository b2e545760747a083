#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What the operating system says about the processor. `root` is put before every path that is read.

namespace offramp {

/// The tightest CPU quota, in cores, of this process's cgroup (v1 or v2) and of its ancestors.
std::optional<double> cgroup_quota(const std::string& root = {});

/// The threads worth running: the affinity mask, capped by the quota.
int usable_cores(const std::string& root = {});

/// The data caches of one core, in bytes. The defaults stand where the system does not tell.
struct CacheSizes {
  std::int64_t level1 = 32 << 10;
  std::int64_t level2 = 512 << 10;
};

CacheSizes cache_sizes(const std::string& root = {});

/// Whether this is an AArch64 processor with SDOT and UDOT.
bool has_arm_dot_products();
/// Likewise with BFDOT.
bool has_arm_bfloat16();

/// Such as "AMD EPYC 7763", or "CPU" if unknown.
std::string processor_name(const std::string& root = {});

}  // namespace offramp
