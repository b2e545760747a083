#pragma once

#include "harness/test_graph.hpp"

namespace offramp::testing {

/// A seeded tangle of views, arithmetic, layers and the spelled-out patterns that the passes look
/// for, with an open batch size, shared values and several outputs. Its activations stay near unit
/// size.
TestGraph random_graph(std::uint64_t seed, int steps = 24);

/// A short one whose inputs hold some of `extremes`, with the ops that hide or reveal such values.
TestGraph random_graph_with(std::vector<double> extremes, std::uint64_t seed);

}  // namespace offramp::testing
