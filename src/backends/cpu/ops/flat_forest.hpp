#pragma once

#include <array>
#include <vector>

#include "backends/cpu/kernels/kernels.hpp"
#include "ir/ops/forest.hpp"

namespace offramp::cpu {

/// A forest over float32 in which every test is one comparison of `ordered_bits`, without a branch.
struct FlatForest {
  /// The test holds for `low` and the `span` values after it. They wrap around from infinity
  /// through NaN, so a range may take in missing values at either end. A leaf leads to itself, and
  /// its range is that of its votes.
  struct Node {
    std::uint32_t column;
    std::uint32_t low;
    std::uint32_t span;
    /// If the test fails, and if it holds.
    std::array<std::uint32_t, 2> next;
  };

  FlatForest() = default;
  explicit FlatForest(const ir::Forest& forest);

  /// Adds the votes of all trees, in their order, to the scores of some rows. `keys` has each row's
  /// `features`, with at least one element for a row.
  void vote(const std::uint32_t* keys, Index rows, double* scores) const;

  /// A node of the original keeps its position.
  std::vector<Node> nodes;
  std::vector<std::uint32_t> roots;
  std::vector<ir::Vote> votes;
  /// Those that some test reads, by column.
  std::vector<Index> features;
  Index targets = 0;
};

}  // namespace offramp::cpu
