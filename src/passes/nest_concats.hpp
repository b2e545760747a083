#pragma once

#include "ir/graph.hpp"

namespace offramp::passes {

/// Builds each Concat on an earlier one of all its parts but the last, as densely connected
/// networks have them. Each is then a view of the next, and no part is copied.
void nest_concats(ir::Graph& graph);

}  // namespace offramp::passes
