#include "device/disk_cache.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace offramp::runtime {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const char* own = std::getenv("OFFRAMP_CACHE_DIR")) {
      before_ = own;
    }
    std::string folder = ::testing::TempDir() + "offramp-cache-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    folder_ = folder;
    setenv("OFFRAMP_CACHE_DIR", folder.c_str(), 1);
  }

  void TearDown() override {
    fs::remove_all(folder_);
    before_ ? setenv("OFFRAMP_CACHE_DIR", before_->c_str(), 1) : unsetenv("OFFRAMP_CACHE_DIR");
  }

  fs::path only_entry() const { return fs::directory_iterator(folder_ / "section")->path(); }

  fs::path folder_;
  std::optional<std::string> before_;
};

TEST_F(DiskCacheTest, GivesBackWhatWasStoredUnderTheSameKey) {
  const std::string data = std::string(200000, '\0') + "end";
  device::DiskCache("section").store("key", data);
  EXPECT_EQ(device::DiskCache("section").load("key"), data);
  EXPECT_EQ(device::DiskCache("section").load("other key"), std::nullopt);
  EXPECT_EQ(device::DiskCache("other section").load("key"), std::nullopt);
}

TEST_F(DiskCacheTest, ForgetsADamagedEntryUntilItIsStoredAgain) {
  const device::DiskCache cache("section");
  for (const int size : {0, 10, 34}) {
    cache.store("key", "data");
    ASSERT_EQ(cache.load("key"), "data");
    fs::resize_file(only_entry(), size);
    EXPECT_EQ(cache.load("key"), std::nullopt);
  }
  std::ofstream(only_entry(), std::ios::app) << "!!";
  EXPECT_EQ(cache.load("key"), std::nullopt);
}

TEST_F(DiskCacheTest, DropsWhatWasUsedLongestAgoOnceItIsFull) {
  const device::DiskCache cache("section", 3500);
  const auto age_entries = [&] {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "section")) {
      fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(1));
    }
  };
  for (const char* key : {"a", "b", "c"}) {
    cache.store(key, std::string(1000, 'x'));
    age_entries();
  }
  ASSERT_TRUE(cache.load("a"));
  cache.store("d", std::string(1000, 'x'));
  EXPECT_FALSE(cache.load("b"));
  EXPECT_TRUE(cache.load("a") && cache.load("c") && cache.load("d"));
}

TEST_F(DiskCacheTest, KeepsNothingIfTurnedOffOrUnwritable) {
  std::ofstream(folder_ / "file") << "in the way";
  for (const std::string& root : {std::string(), (folder_ / "file").string()}) {
    setenv("OFFRAMP_CACHE_DIR", root.c_str(), 1);
    const device::DiskCache cache("section");
    cache.store("key", "data");
    EXPECT_EQ(cache.load("key"), std::nullopt);
  }
}

}  // namespace
}  // namespace offramp::runtime
