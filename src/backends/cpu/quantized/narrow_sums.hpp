#pragma once

#include <vector>

#include "backends/cpu/kernels/integer_kernels.hpp"

namespace offramp::cpu {

/// How one packed panel is to be multiplied.
struct PanelRoute {
  NarrowSums sums = NarrowSums::None;
  std::vector<ExtraQuad> extras = {};
  std::vector<std::int32_t> extra_weights = {};
};

/// Chooses the fastest route that is exact for every input. The few weights that stand in its way
/// move out of the panel, which is laid out as `BytePanelGemm` says, and into the route.
PanelRoute choose_route(std::int32_t* panel, Index segments, Index depth, Index width);

}  // namespace offramp::cpu
