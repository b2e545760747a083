#include "toolkits/gpu/host/tuning.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

namespace offramp::gpu {
namespace {

using Choices = std::vector<Choice>;
using Positions = std::vector<std::size_t>;

TEST(TuningCache, TimesEachKindOfStepOnceOnEachMachine) {
  const std::string folder = ::testing::TempDir() + "tuning_cache";
  std::filesystem::remove_all(folder);
  setenv("OFFRAMP_CACHE_DIR", folder.c_str(), 1);
  TuningCache first("one");
  TuningCache later("one");
  TuningCache elsewhere("another");
  setenv("OFFRAMP_CACHE_DIR", "", 1);

  Positions timed;
  const auto time = [&](std::span<const std::size_t> steps) {
    Choices winners;
    for (const std::size_t step : steps) {
      timed.push_back(step);
      winners.push_back({step + 1, 200});
    }
    return winners;
  };
  const std::vector<std::string> keys = {"a", "", "a", "b"};
  const Choices fastest = {{1, 200}, {}, {1, 200}, {4, 200}};
  EXPECT_EQ(first.choose(keys, false, time), Choices(4));
  EXPECT_EQ(timed, Positions());
  EXPECT_EQ(first.choose(keys, true, time), fastest);
  EXPECT_EQ(later.choose(keys, true, time), fastest);
  EXPECT_EQ(timed, (Positions{0, 3}));
  EXPECT_EQ(elsewhere.choose(keys, false, time), Choices(4));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace offramp::gpu
