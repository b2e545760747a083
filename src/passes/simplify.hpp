#pragma once

#include "ir/graph.hpp"

namespace offramp::passes {

/// Runs every device-neutral pass on a compact graph and those nested in it, and leaves it compact.
///
/// The result is always verified. With OFFRAMP_VERIFY=1 so is the graph after each pass, and with
/// OFFRAMP_LOG=debug the result is printed.
void simplify(ir::Graph& graph);

}  // namespace offramp::passes
