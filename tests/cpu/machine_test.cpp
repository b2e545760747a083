#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "platform/machine.hpp"
#include "platform/memory_limit.hpp"

namespace offramp::cpu {
namespace {

/// A folder that stands in for the root of the file system.
class Machine : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }

  void mount_v2(const std::string& group) const {
    write("/proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
          "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
    write("/proc/self/cgroup", "0::" + group);
  }

  const std::string root = ::testing::TempDir() + "offramp_machine_" + std::to_string(getpid());
};

TEST_F(Machine, MemoryIsLimitedByTheTightestGroupAbove) {
  const std::size_t physical = read_memory_limit(root);
  EXPECT_EQ(physical, static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE));
  mount_v2("/pods/one/app");
  write("/sys/fs/cgroup/pods/one/app/memory.max", "max");
  write("/sys/fs/cgroup/pods/two/memory.max", "4096");
  EXPECT_EQ(read_memory_limit(root), physical);
  write("/sys/fs/cgroup/pods/one/memory.max", "3000000");
  write("/sys/fs/cgroup/pods/memory.max", "2000000");
  EXPECT_EQ(read_memory_limit(root), 2'000'000U);
}

TEST_F(Machine, MemoryIsLimitedByCgroupsOfVersion1) {
  const std::size_t physical = read_memory_limit(root);
  write("/proc/self/mountinfo",
        "31 22 0:27 /docker /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n"
        "32 22 0:28 /docker /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory");
  write("/proc/self/cgroup", "5:cpu:/docker/other\n4:memory:/docker/abc");
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(read_memory_limit(root), physical);
  write("/sys/fs/cgroup/memory/abc/memory.limit_in_bytes", "5000000");
  EXPECT_EQ(read_memory_limit(root), 5'000'000U);
}

TEST_F(Machine, HasNoQuotaWithoutCgroups) {
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
}

TEST_F(Machine, TakesTheTightestV2QuotaOfAllAncestors) {
  mount_v2("/pods/one/app");
  write("/sys/fs/cgroup/pods/cpu.max", "800000 100000");
  write("/sys/fs/cgroup/pods/one/cpu.max", "250000 100000");
  write("/sys/fs/cgroup/pods/one/app/cpu.max", "max 100000");
  write("/sys/fs/cgroup/pods/two/cpu.max", "10000 100000");
  EXPECT_EQ(cgroup_quota(root), 2.5);
}

TEST_F(Machine, IgnoresLimitsThatDoNotParse) {
  mount_v2("/");
  for (const char* text : {"max 100000", "", "50000", "50000 0", "lots of it"}) {
    write("/sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(cgroup_quota(root), std::nullopt) << text;
  }
}

TEST_F(Machine, ReadsAV1QuotaMountedAtItsOwnGroup) {
  write("/proc/self/mountinfo",
        "31 22 0:27 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct");
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000");
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "150000");
  EXPECT_EQ(cgroup_quota(root), 3.0);
  write("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
}

TEST_F(Machine, CapsCoresByTheQuotaButKeepsOne) {
  const int unlimited = usable_cores(root);
  mount_v2("/");
  for (const char* limit : {"20000 100000", "190000 100000"}) {
    write("/sys/fs/cgroup/cpu.max", limit);
    EXPECT_EQ(usable_cores(root), 1) << limit;
  }
  write("/sys/fs/cgroup/cpu.max", "900000000 100000");
  EXPECT_EQ(usable_cores(root), unlimited);
}

TEST_F(Machine, CapsCoresByAffinity) {
  std::jthread([this] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(usable_cores(root), 1);
  }).join();
}

TEST_F(Machine, ReadsTheDataCaches) {
  EXPECT_EQ(cache_sizes(root).level2, CacheSizes().level2);
  const auto cache = [&](const std::string& index, const char* level, const char* type,
                         const char* size) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + index;
    write(folder + "/level", level);
    write(folder + "/type", type);
    write(folder + "/size", size);
  };
  cache("0", "1", "Data", "48K");
  cache("1", "1", "Instruction", "64K");
  cache("2", "2", "Unified", "2048K");
  cache("3", "3", "Unified", "32M");
  EXPECT_EQ(cache_sizes(root).level1, 48 << 10);
  EXPECT_EQ(cache_sizes(root).level2, 2 << 20);
}

}  // namespace
}  // namespace offramp::cpu
