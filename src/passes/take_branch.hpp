#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace offramp::passes {

/// What a graph computes when its input `condition` has this value, with the same ports. None
/// unless the graph is one If on that input, with nothing around it but casts.
std::optional<ir::Graph> take_branch(const ir::Graph& graph, ir::ValueId condition, bool value);

}  // namespace offramp::passes
