#include "backends/cpu/ops/flat_forest.hpp"

#include <algorithm>
#include <map>

#include "backends/cpu/ops/ordered_bits.hpp"

namespace offramp::cpu {
namespace {

/// Walks that advance together, so that one's wait for memory hides the others'.
constexpr int walks = 8;

struct KeyRange {
  std::uint32_t low;
  std::uint32_t high;
};

/// The floats next to a double: the last that is at most it, and the first that is at least it.
KeyRange neighbours_of(double threshold) {
  constexpr double largest = std::numeric_limits<float>::max();
  const auto nearest = static_cast<float>(
      std::isinf(threshold) ? threshold : std::clamp(threshold, -largest, largest));
  const std::uint32_t key = ordered_bits(nearest);
  return {nearest > threshold ? key - 1 : key, nearest < threshold ? key + 1 : key};
}

/// The keys that pass a node's test, or that fail it if it is NotEqual.
std::vector<KeyRange> ranges_of(const ir::TreeNode& node) {
  using enum ir::TreeTest;
  const bool takes_nan = node.missing_is_true && node.test != NotEqual;
  std::vector<KeyRange> ranges;
  if (node.test <= Greater && !std::isnan(node.threshold)) {
    const auto [below, above] = neighbours_of(node.threshold);
    if (node.test == LessEqual || node.test == Less) {
      return {{takes_nan ? ordered_nan : 0, node.test == Less ? above - 1 : below}};
    }
    return {{node.test == Greater ? below + 1 : above, takes_nan ? ordered_nan : ordered_nan - 1}};
  }
  for (const double value : node.test == Member ? node.members : std::vector{node.threshold}) {
    if (const KeyRange range = neighbours_of(value);
        !std::isnan(value) && range.low == range.high) {
      ranges.push_back(range);
    }
  }
  // No float has the key 0.
  if (takes_nan || ranges.empty()) {
    ranges.push_back(takes_nan ? KeyRange{ordered_nan, ordered_nan} : KeyRange{0, 0});
  }
  return ranges;
}

std::uint32_t position(std::size_t index) {
  return static_cast<std::uint32_t>(index);
}

}  // namespace

FlatForest::FlatForest(const ir::Forest& forest)
    : nodes(forest.nodes.size()),
      roots(forest.roots.begin(), forest.roots.end()),
      targets(forest.targets) {
  std::map<Index, std::uint32_t> columns;
  for (std::uint32_t i = 0; i < forest.nodes.size(); ++i) {
    const ir::TreeNode& node = forest.nodes[i];
    if (node.test == ir::TreeTest::Leaf) {
      nodes[i] = {0, position(votes.size()), position(node.votes.size()), {i, i}};
      votes.insert(votes.end(), node.votes.begin(), node.votes.end());
      continue;
    }
    const auto [entry, is_new] = columns.try_emplace(node.feature, position(features.size()));
    if (is_new) {
      features.push_back(node.feature);
    }
    const bool is_negated = node.test == ir::TreeTest::NotEqual;
    const std::uint32_t inside = position(is_negated ? node.if_false : node.if_true);
    std::uint32_t outside = position(is_negated ? node.if_true : node.if_false);
    // Several ranges make a chain, whose head takes the node's place.
    for (const auto& [low, high] : ranges_of(node)) {
      nodes.push_back({entry->second, low, high - low, {outside, inside}});
      outside = position(nodes.size() - 1);
    }
    nodes[i] = nodes.back();
    nodes.pop_back();
  }
}

void FlatForest::vote(const std::uint32_t* keys, Index rows, double* scores) const {
  const Index width = std::max<Index>(std::ssize(features), 1);
  const Node* all = nodes.data();
  Index tree = 0;
  Index row = 0;
  for (Index left = std::ssize(roots) * rows; left > 0; left -= walks) {
    std::array<std::uint32_t, walks> at;
    std::array<Index, walks> of_row;
    std::array<const std::uint32_t*, walks> row_keys;
    for (int i = 0; i < walks; ++i) {
      at[i] = roots[tree];
      of_row[i] = row;
      row_keys[i] = keys + row * width;
      // After the last walk come copies of it.
      if (i + 1 < left && ++row == rows) {
        row = 0;
        ++tree;
      }
    }
    for (std::uint32_t moved = 1; moved != 0;) {
      moved = 0;
#pragma GCC unroll 8
      for (int i = 0; i < walks; ++i) {
        const Node& node = all[at[i]];
        const std::uint32_t next =
            node.next[row_keys[i][node.column] - node.low <= node.span ? 1 : 0];
        moved |= next ^ at[i];
        at[i] = next;
      }
    }
    for (int i = 0; i < std::min<Index>(walks, left); ++i) {
      for (const auto& [target, weight] :
           std::span(votes).subspan(all[at[i]].low, all[at[i]].span)) {
        scores[of_row[i] * targets + target] += weight;
      }
    }
  }
}

}  // namespace offramp::cpu
