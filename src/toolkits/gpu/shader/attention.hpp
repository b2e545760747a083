#pragma once

#include "toolkits/gpu/lower/cached_attention.hpp"
#include "toolkits/gpu/shader/tiling.hpp"

namespace offramp::shader {

using Attention = gpu::CachedAttentionProblem;

/// Tilings for one kernel that does it all, the most promising first; none if it is too large or
/// has no keys. A tile's rows are queries, and its columns first keys and then values' elements.
std::vector<Tiling> propose_tilings(const Attention& attention, DType factor_type,
                                    const Capabilities& capabilities);

Launch attention_launch(const Attention& attention, const Tiling& tiling,
                        const Capabilities& capabilities);

}  // namespace offramp::shader
