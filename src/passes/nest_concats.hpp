#pragma once

#include "ir/graph.hpp"

namespace offramp::passes {

/// Builds each Concat on an earlier one of all its parts but the last, as densely connected
/// networks have them. Each is then a view of the next, and no part is copied.
void nest_concats(ir::Graph& graph);

/// Where neighbouring parts of a Concat are all the slices of one value, puts that value in their
/// place. Its producer can then write straight into the Concat.
void rejoin_slices(ir::Graph& graph);

}  // namespace offramp::passes
