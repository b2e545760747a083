#pragma once

#include "ir/graph.hpp"

namespace offramp::cpu {

/// Rewrites that spare a pass over a large tensor, given how this back end lays tensors out.
void avoid_memory_passes(ir::Graph& graph);

}  // namespace offramp::cpu
