#pragma once

#include "backends/cpu/engine/target.hpp"
#include "ir/graph.hpp"

namespace offramp::cpu {

/// Rewrites the float convolutions whose groups have too few outputs to fill a vector. Those with
/// very few outputs in all run along the lines of their planes. Those that filter each channel in
/// several ways become depthwise ones over repeated channels.
void lower_narrow_convs(ir::Graph& graph, const Processor& target);

}  // namespace offramp::cpu
