#pragma once

#include "ir/rewrite.hpp"

namespace offramp::gpu {

/// Moves reshapes and transposes to where they neither force a copy nor keep a residual from fusing
/// into a product. PyTorch's attention, which puts the sequence first, needs both.
void move_views(ir::Graph& graph);

/// Turns a series of slices, Concats and views that only rearranges the rows of one tensor, such as
/// the shift and the cutting up of windowed attention, into one Gather. Sizes must be fixed.
ir::Patch gather_rows(ir::Builder& builder, const ir::Node& node);

}  // namespace offramp::gpu
