#pragma once

#include "ir/ops/kv_cache.hpp"
#include "toolkits/gpu/shader/tiling.hpp"

namespace offramp::shader {

/// An `ir::Attention`, or with `ends` an `ir::CachedAttention`, at one shape.
struct Attention {
  ir::CachedAttention op;
  View q;
  View k;
  View v;
  std::optional<View> mask;
  std::optional<View> keep;
  View result;
  std::optional<View> ends = {};
  std::optional<View> sinks = {};
};

/// Tilings for one kernel that does it all, the most promising first; none if it is too large or
/// has no keys. A tile's rows are queries, and its columns first keys and then values' elements.
std::vector<Tiling> propose_tilings(const Attention& attention, DType factor_type,
                                    const Capabilities& capabilities);

Launch attention_launch(const Attention& attention, const Tiling& tiling,
                        const Capabilities& capabilities);

}  // namespace offramp::shader
