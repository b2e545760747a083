#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace offramp::passes {

/// The input by which Optimum's merged decoders choose between their first run and the later ones.
inline constexpr std::string_view cache_branch_name = "use_cache_branch";

/// The positions of an input, and of the output that feeds it in the next run.
struct PortPair {
  std::size_t input;
  std::size_t output;

  friend bool operator==(const PortPair&, const PortPair&) = default;
};

/// A decoder in two graphs, of which only a small one knows how long the caches are.
struct CacheSplit {
  struct Cache {
    PortPair ports;
    /// Outputs of the prologue. The first holds the cache's length after the run and the number of
    /// new rows, and the second the row at which they start, for all samples or for each.
    std::size_t sizes;
    std::size_t starts;
  };

  /// Where an input of the body comes from.
  struct Feed {
    enum class Kind : std::uint8_t {
      /// Input `index` of the model. A cache has a capacity in the place of its length.
      Input,
      /// Output `index` of the prologue.
      Prologue,
      /// The same, with its last axis padded or broadcast to the capacity.
      Mask,
      /// A Bool vector that is never read. The logits have at most as many positions as it has.
      LogitCount,
    };

    Kind kind;
    std::size_t index = 0;
  };

  /// Takes the model's inputs, reads no cache, and has the model's guards. It computes whatever
  /// depends on the lengths: masks and positions.
  ir::Graph prologue;
  /// Gives the model's outputs. It writes each cache in place, and all have one capacity.
  ir::Graph body;
  std::vector<Cache> caches;
  std::vector<Feed> feeds;
};

/// Takes a simplified graph. A pair is a cache if its output is its input with rows appended. None
/// if there is no cache, or if anything but attention reads one.
std::optional<CacheSplit> split_at_caches(const ir::Graph& graph, std::span<const PortPair> pairs);

}  // namespace offramp::passes
