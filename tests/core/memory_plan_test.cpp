#include "device/memory_plan.hpp"

#include <gtest/gtest.h>

#include <random>

namespace offramp::device {
namespace {

TEST(MemoryPlan, AChainNeedsOnlyTwoBlocks) {
  std::vector<Lifetime> chain(500);
  for (int step = 0; step < 500; ++step) {
    chain[step] = {1000, step, step + 1};
  }
  EXPECT_EQ(plan_memory(chain, 64).bytes, 2048U);
}

TEST(MemoryPlan, ACrowdReusesTheMemoryOfTheOneBefore) {
  std::vector<Lifetime> blocks;
  blocks.reserve(6000);
  for (int i = 0; i < 3000; ++i) {
    blocks.push_back({64, 0, 1 + (i * 7 % 50)});
  }
  blocks.push_back({64, 0, 100});
  blocks.insert(blocks.end(), 1000, {192, 60, 70});
  EXPECT_EQ(plan_memory(blocks, 64).bytes, 3001U * 64);
}

TEST(MemoryPlan, BlocksThatLiveTogetherNeverOverlap) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    // The first few are crowded enough to be planned in the order of time.
    const bool crowded = seed < 3;
    std::vector<Lifetime> blocks(crowded ? 2000 : 150);
    for (Lifetime& block : blocks) {
      block.bytes = random() % 8 == 0 ? 0 : random() % 5000;
      block.first = static_cast<int>(random() % 300);
      block.last =
          block.first + static_cast<int>(random() % (crowded || random() % 8 == 0 ? 200 : 10));
    }
    const MemoryPlan plan = plan_memory(blocks, 256);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_EQ(plan.offsets[i] % 256, 0U);
      ASSERT_LE(plan.offsets[i] + blocks[i].bytes, plan.bytes);
      for (std::size_t j = 0; j < i; ++j) {
        const bool together =
            blocks[i].first <= blocks[j].last && blocks[j].first <= blocks[i].last;
        const bool overlap =
            std::max(plan.offsets[i], plan.offsets[j]) <
            std::min(plan.offsets[i] + blocks[i].bytes, plan.offsets[j] + blocks[j].bytes);
        ASSERT_FALSE(together && overlap) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace offramp::device
