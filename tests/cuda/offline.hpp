#pragma once

#include <vector>

#include "backends/cuda/lowering/lower.hpp"
#include "harness/test_graph.hpp"

namespace offramp::testing {

inline constexpr cuda::Architecture hopper{90, 132, 227 << 10};
inline constexpr cuda::Architecture ampere{86, 82, 99 << 10};
inline constexpr cuda::Architecture turing{75, 40, 64 << 10};

/// The plans that a GPU would get for each of the graph's shapes, made without one. Throws an
/// UnsupportedError if the back end refuses a node.
std::vector<gpu::Plan> plan_offline(const TestGraph& graph, const cuda::Settings& settings);

}  // namespace offramp::testing
