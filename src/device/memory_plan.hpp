#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace offramp::device {

/// A block that is in use from step `first` to step `last`, both included.
struct Lifetime {
  std::size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct MemoryPlan {
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Packs blocks into one arena, largest first, each into the tightest gap that is free for its
/// life. If hundreds are alive together, they go in the order of time instead, which packs less
/// tightly but stays quick.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment);

}  // namespace offramp::device
