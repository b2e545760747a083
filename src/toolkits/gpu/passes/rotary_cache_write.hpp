#pragma once

#include "ir/graph.hpp"

namespace offramp::gpu {

/// All that a decoder's layer does between its projections and its attention: the `ir::Rotary` of
/// the queries and of the keys, and the `ir::CacheWrite` of the keys and of the values, in place.
/// For one token, each of the four alone would cost a launch and little else.
///
/// Gives the rotated queries and the two caches. All heads have one size, and are rotated whole.
struct RotaryCacheWrite {
  static constexpr std::string_view name = "gpu.RotaryCacheWrite";
  static constexpr ir::Traits traits = {.keeps_range = true};
  enum Input : std::uint8_t { Queries, Keys, Values, Cosines, Sines, Starts, KeyCache, ValueCache };

  bool interleaved;

  void fields(ir::Fields& fields) const { fields("interleaved", interleaved); }
  ir::Types infer(ir::Inference& inference) const;
};

/// Makes one before each `ir::CachedAttention` that alone reads such nodes.
void merge_rotary_and_cache_writes(ir::Graph& graph);

}  // namespace offramp::gpu
