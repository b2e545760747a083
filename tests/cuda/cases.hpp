#pragma once

#include "harness/cases.hpp"

namespace offramp::testing {

/// Graphs whose steps have several routes, or sit at the edges of the CUDA kernels' tiles and
/// groups.
Cases route_cases();

}  // namespace offramp::testing
