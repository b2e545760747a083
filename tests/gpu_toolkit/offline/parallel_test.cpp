#include "platform/parallel.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

namespace offramp::testing {
namespace {

TEST(RunInParallel, RunsEachJobOnceWithinItsThreads) {
  for (const std::size_t count : {0, 1, 20}) {
    for (const std::size_t most_threads : {1, 2}) {
      std::vector<int> runs(count);
      std::vector<std::thread::id> runners(count);
      const auto job = [&](std::size_t i) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        ++runs[i];
        runners[i] = std::this_thread::get_id();
      };
      run_in_parallel(count, job, most_threads);
      EXPECT_EQ(runs, std::vector<int>(count, 1));
      EXPECT_LE(std::set(runners.begin(), runners.end()).size(), most_threads);
    }
  }
}

TEST(RunInParallel, FinishesTheOtherJobsBeforeItThrows) {
  std::vector<int> runs(20);
  const auto job = [&](std::size_t i) {
    if (++runs[i]; i == 3) {
      throw std::runtime_error("job 3");
    }
  };
  EXPECT_THROW(run_in_parallel(runs.size(), job), std::runtime_error);
  EXPECT_EQ(runs, std::vector<int>(runs.size(), 1));
}

}  // namespace
}  // namespace offramp::testing
