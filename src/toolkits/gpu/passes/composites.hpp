#pragma once

#include "ir/graph.hpp"
#include "offramp/options.hpp"

// For back ends that have no kernel for Attention.

namespace offramp::gpu {

/// Whether the node runs as the simpler ops that it expands to, all of which have lowerings.
bool is_composite(const ir::Graph& graph, const ir::Node& node);

/// Expands those nodes. With float16 factors, attention's scale comes after its first product,
/// where it fuses.
void expand_composites(ir::Graph& graph, Precision precision);

}  // namespace offramp::gpu
