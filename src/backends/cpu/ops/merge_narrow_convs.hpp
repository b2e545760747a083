#pragma once

#include "backends/cpu/engine/target.hpp"
#include "ir/graph.hpp"

namespace offramp::cpu {

/// Makes one convolution of those that read the same image through the same window, if together
/// they fill their vectors better. A detector's heads are such.
void merge_narrow_convs(ir::Graph& graph, const Processor& target);

}  // namespace offramp::cpu
