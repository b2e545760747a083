#pragma once

#include "ir/graph.hpp"

namespace offramp::timvx {

/// Throws an UnsupportedError for a float node that the chip would get wrong at a denormal or an
/// infinity, where no spelling helps. `graph` is the whole graph, as the node's readers count too.
void check_special_values(const ir::Graph& graph, const ir::Node& node);

}  // namespace offramp::timvx
