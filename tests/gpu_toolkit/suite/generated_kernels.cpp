#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <thread>

#include "api/environment.hpp"
#include "gpu_toolkit/suite/suite.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "offramp/devices.hpp"

namespace offramp::testing {
namespace {

namespace fs = std::filesystem;

TestGraph negation() {
  TestGraph g;
  g.output(g.add(ir::Unary{ir::UnaryKind::Neg}, {g.input({g.symbol("n", {3, 5, 7}), 9})}));
  return g;
}

/// An empty cache on disk, for as long as it lives.
class OwnCache {
 public:
  OwnCache() {
    if (const char* own = std::getenv(variable)) {
      before_ = own;
    }
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    setenv(variable, folder_.c_str(), 1);
  }
  ~OwnCache() {
    fs::remove_all(folder_);
    before_ ? setenv(variable, before_->c_str(), 1) : unsetenv(variable);
  }

  /// An entry that is written again becomes another file.
  std::map<fs::path, ino_t> entries() const {
    std::map<fs::path, ino_t> found;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
      if (entry.is_regular_file()) {
        struct stat status = {};
        stat(entry.path().c_str(), &status);
        found[entry.path()] = status.st_ino;
      }
    }
    return found;
  }

 private:
  static constexpr const char* variable = "OFFRAMP_CACHE_DIR";
  std::string folder_ = ::testing::TempDir() + "offramp-cache-XXXXXX";
  std::optional<std::string> before_;
};

}  // namespace

void GeneratedKernels::SetUp() {
  need_device(options());
}

std::shared_ptr<device::Device> GeneratedKernels::open() {
  return make_environment(options())->devices.front();
}

TEST_P(GeneratedKernels, ListTheirDevices) {
  const std::vector<DeviceInfo> all = devices();
  const auto own =
      std::ranges::find(all, GetParam().substr(0, GetParam().find(':')), &DeviceInfo::name);
  ASSERT_NE(own, all.end());
  EXPECT_TRUE(own->available) << own->reason;
  ASSERT_FALSE(own->units.empty());
  EXPECT_FALSE(own->units.front().description.empty());
}

TEST_P(GeneratedKernels, ReportAnIndexOutOfRangeAndGoOn) {
  expect_bad_indices_are_reported(open());
}

TEST_P(GeneratedKernels, ReportIntegerDivisionByZero) {
  expect_division_by_zero_is_reported(open());
}

TEST_P(GeneratedKernels, GoOnAfterAFailedAllocation) {
  const auto device = open();
  const std::string message =
      message_of<DeviceError>([&] { device->memory().allocate(std::size_t{1} << 50); });
  EXPECT_NE(message.find("1125899906842624 bytes"), std::string::npos) << message;
  expect_matches_reference(*load_on(negation(), device), negation(), 0);
}

TEST_P(GeneratedKernels, DeclineWhatTheyCannotIndex) {
  TestGraph g;
  const ir::ValueId wide = g.builder().broadcast(g.input({1, 1}), {1 << 16, 1 << 15});
  const ir::ValueId at = g.input({1}, DType::Int64, {0, 9});
  g.output(g.add(ir::Gather{0}, {g.add(ir::Unary{ir::UnaryKind::Exp}, {wide}), at}));
  const std::string message = message_of<UnsupportedError>([&] { compile(g.graph(), options()); });
  EXPECT_TRUE(message.find("2^30 elements") != std::string::npos ||
              message.find("largest buffer") != std::string::npos)
      << message;
}

TEST_P(GeneratedKernels, ServeSeveralThreadsAtChangingShapes) {
  const TestGraph g = negation();
  const auto program = compile(g.graph(), options());
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { EXPECT_NO_THROW(expect_matches_reference(*program, g, 0)); });
  }
}

TEST_P(GeneratedKernels, CopyLargeTensorsWhole) {
  expect_bytes_come_back(*open(), 9);
}

TEST_P(GeneratedKernels, TakeUnalignedPortsAndTimeTheirSteps) {
  expect_unaligned_ports_work(*open(), 4, 30);
}

TEST_P(GeneratedKernels, ComeFromTheDiskAndAreRebuiltIfDamaged) {
  TestGraph g;
  g.output(g.add(ir::Unary{ir::UnaryKind::Abs}, {g.input({77})}));
  const OwnCache cache;
  expect_device_matches_reference(g, options());
  const auto written = cache.entries();
  ASSERT_FALSE(written.empty());
  expect_device_matches_reference(g, options());
  EXPECT_EQ(cache.entries(), written);
  for (const auto& [path, inode] : written) {
    fs::resize_file(path, 20);
  }
  expect_device_matches_reference(g, options());
  EXPECT_TRUE(
      std::ranges::any_of(written, [](const auto& it) { return fs::file_size(it.first) > 20; }));
}

}  // namespace offramp::testing
