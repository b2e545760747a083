#pragma once

#include "ir/graph.hpp"

namespace offramp::gpu {

/// Moves reshapes and transposes to where they neither force a copy nor keep a residual from fusing
/// into a product. PyTorch's attention, which puts the sequence first, needs both.
void move_views(ir::Graph& graph);

}  // namespace offramp::gpu
