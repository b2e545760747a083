#include "platform/machine.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>
#include <vector>

#include "platform/cgroup.hpp"

#if defined(__linux__)
#include <sched.h>
#include <sys/auxv.h>
#endif

namespace offramp {
namespace {

std::optional<double> quota_in(const Cgroup& group) {
  const std::string limit = group.version == Cgroup::Version::V2
                                ? first_line(group.folder + "/cpu.max")
                                : first_line(group.folder + "/cpu.cfs_quota_us") + " " +
                                      first_line(group.folder + "/cpu.cfs_period_us");
  const std::int64_t quota = leading_number(limit.substr(0, limit.find(' ')));
  const std::int64_t period = leading_number(limit.substr(std::min(limit.find(' '), limit.size())));
  if (quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return static_cast<double>(quota) / static_cast<double>(period);
}

int allowed_cores() {
#if defined(__linux__)
  // Several sets side by side make one mask, for machines with more cores than one holds.
  std::vector<cpu_set_t> mask(8);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) == 0) {
    return CPU_COUNT_S(bytes, mask.data());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<double> cgroup_quota(const std::string& root) {
  std::optional<double> tightest;
  for (const Cgroup& group : own_cgroups("cpu", root)) {
    if (const auto quota = quota_in(group)) {
      tightest = std::min(*quota, tightest.value_or(*quota));
    }
  }
  return tightest;
}

int usable_cores(const std::string& root) {
  const double allowed = allowed_cores();
  // Rounded down: one thread too many gets all of them throttled.
  const double cores = std::min(allowed, std::floor(cgroup_quota(root).value_or(allowed)));
  return std::max(1, static_cast<int>(cores));
}

CacheSizes cache_sizes(const std::string& root) {
  CacheSizes sizes;
  for (int index = 0; index < 4; ++index) {
    const std::string folder =
        root + "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    const std::string size = first_line(folder + "/size");
    const std::int64_t bytes = leading_number(size) << (size.ends_with('M') ? 20 : 10);
    if (bytes <= 0 || first_line(folder + "/type") == "Instruction") {
      continue;
    }
    const std::int64_t level = leading_number(first_line(folder + "/level"));
    if (level == 1) {
      sizes.level1 = bytes;
    } else if (level == 2) {
      sizes.level2 = bytes;
    }
  }
  return sizes;
}

bool has_arm_dot_products() {
#if defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool has_arm_bfloat16() {
#if defined(__aarch64__) && defined(__linux__) && defined(HWCAP2_BF16)
  return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#else
  return false;
#endif
}

std::string processor_name([[maybe_unused]] const std::string& root) {
  // Line by line, since the kernel is slow to describe every core.
#if defined(__linux__)
  std::ifstream file(root + "/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
#endif
  return "CPU";
}

}  // namespace offramp
