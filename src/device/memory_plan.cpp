#include "device/memory_plan.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "support/checked.hpp"
#include "tensor/dtype.hpp"

namespace offramp::device {
namespace {

constexpr int steps_per_group = 64;

struct Range {
  std::int64_t begin;
  std::int64_t end;
};

/// The ranges of placed blocks, found by time. Steps are grouped so that a block is compared only
/// with its neighbours in time, which keeps long graphs linear.
class Occupancy {
 public:
  explicit Occupancy(int last_step) : groups_((last_step / steps_per_group) + 1) {}

  void add(const Lifetime& block, Range range) {
    for (int group = block.first / steps_per_group; group <= block.last / steps_per_group;
         ++group) {
      groups_[group].push_back({block.first, block.last, range});
    }
  }

  /// Replaces `ranges` with those in use at some time in the block's life, by address.
  void find(const Lifetime& block, std::vector<Range>& ranges) const {
    ranges.clear();
    for (int group = block.first / steps_per_group; group <= block.last / steps_per_group;
         ++group) {
      for (const Entry& entry : groups_[group]) {
        if (entry.first <= block.last && block.first <= entry.last) {
          ranges.push_back(entry.range);
        }
      }
    }
    std::ranges::sort(ranges, [](const Range& a, const Range& b) { return a.begin < b.begin; });
  }

 private:
  struct Entry {
    int first;
    int last;
    Range range;
  };
  std::vector<std::vector<Entry>> groups_;
};

std::int64_t tightest_gap(const std::vector<Range>& taken, std::int64_t bytes) {
  std::int64_t best = -1;
  std::int64_t best_size = std::numeric_limits<std::int64_t>::max();
  std::int64_t free_from = 0;
  for (const Range& range : taken) {
    if (const std::int64_t gap = range.begin - free_from; gap >= bytes && gap < best_size) {
      best = free_from;
      best_size = gap;
    }
    free_from = std::max(free_from, range.end);
  }
  return best >= 0 ? best : free_from;
}

std::int64_t aligned_bytes(const Lifetime& block, std::size_t alignment) {
  const auto unit = static_cast<std::int64_t>(alignment);
  return checked_multiply(divide_up(static_cast<std::int64_t>(block.bytes), unit), unit);
}

MemoryPlan plan_by_size(std::span<const Lifetime> blocks, std::size_t alignment, int last_step) {
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
    return std::pair(blocks[a].bytes, b) > std::pair(blocks[b].bytes, a);
  });
  MemoryPlan plan{std::vector<std::size_t>(blocks.size(), 0), 0};
  Occupancy occupancy(last_step);
  std::vector<Range> taken;
  for (const std::size_t i : order) {
    const std::int64_t bytes = aligned_bytes(blocks[i], alignment);
    if (bytes == 0) {
      break;
    }
    occupancy.find(blocks[i], taken);
    const std::int64_t offset = tightest_gap(taken, bytes);
    const std::int64_t end = checked_add(offset, bytes);
    occupancy.add(blocks[i], {offset, end});
    plan.offsets[i] = static_cast<std::size_t>(offset);
    plan.bytes = std::max(plan.bytes, storage_size(DType::UInt8, end));
  }
  return plan;
}

/// A best-fit allocator of offsets, which joins gaps that touch.
class FreeList {
 public:
  std::int64_t take(std::int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      return std::exchange(top_, checked_add(top_, bytes));
    }
    const auto [size, begin] = *fit;
    remove(ends_.find(begin));
    if (size > bytes) {
      add({begin + bytes, begin + size});
    }
    return begin;
  }

  void give_back(Range range) {
    if (const auto next = ends_.find(range.end); next != ends_.end()) {
      range.end = remove(next).end;
    }
    if (const auto next = ends_.lower_bound(range.begin);
        next != ends_.begin() && std::prev(next)->second == range.begin) {
      range.begin = remove(std::prev(next)).begin;
    }
    if (range.end == top_) {
      top_ = range.begin;
    } else {
      add(range);
    }
  }

 private:
  using Ends = std::map<std::int64_t, std::int64_t>;

  void add(Range gap) {
    ends_.emplace(gap.begin, gap.end);
    by_size_.emplace(gap.end - gap.begin, gap.begin);
  }

  Range remove(Ends::iterator place) {
    const Range gap{place->first, place->second};
    ends_.erase(place);
    by_size_.erase({gap.end - gap.begin, gap.begin});
    return gap;
  }

  /// Of the gaps below `top_`, by their beginnings.
  Ends ends_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t top_ = 0;
};

MemoryPlan plan_by_time(std::span<const Lifetime> blocks, std::size_t alignment, int last_step) {
  std::vector<std::vector<std::size_t>> born(last_step + 1);
  std::vector<std::vector<Range>> dying(last_step + 1);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].bytes > 0) {
      born[blocks[i].first].push_back(i);
    }
  }
  MemoryPlan plan{std::vector<std::size_t>(blocks.size(), 0), 0};
  FreeList memory;
  for (int step = 0; step <= last_step; ++step) {
    for (const std::size_t i : born[step]) {
      const std::int64_t bytes = aligned_bytes(blocks[i], alignment);
      const std::int64_t offset = memory.take(bytes);
      dying[blocks[i].last].push_back({offset, offset + bytes});
      plan.offsets[i] = static_cast<std::size_t>(offset);
      plan.bytes = std::max(plan.bytes, storage_size(DType::UInt8, offset + bytes));
    }
    for (const Range range : dying[step]) {
      memory.give_back(range);
    }
  }
  return plan;
}

/// Whether so many blocks are alive together that comparing each with the others would dominate.
bool is_crowded(std::span<const Lifetime> blocks, int last_step) {
  constexpr double comparisons_for_free = 1 << 18;
  constexpr double comparisons_per_block = 512;
  std::vector<std::int64_t> changes((last_step / steps_per_group) + 2, 0);
  for (const Lifetime& block : blocks) {
    if (block.bytes > 0) {
      ++changes[block.first / steps_per_group];
      --changes[(block.last / steps_per_group) + 1];
    }
  }
  double comparisons = 0;
  double alive = 0;
  for (const std::int64_t change : changes) {
    alive += static_cast<double>(change);
    comparisons += alive * alive;
  }
  return comparisons >
         comparisons_for_free + (comparisons_per_block * static_cast<double>(blocks.size()));
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment) {
  int last_step = 0;
  for (const Lifetime& block : blocks) {
    last_step = std::max(last_step, block.last);
  }
  return is_crowded(blocks, last_step) ? plan_by_time(blocks, alignment, last_step)
                                       : plan_by_size(blocks, alignment, last_step);
}

}  // namespace offramp::device
