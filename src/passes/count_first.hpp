#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace offramp::passes {

/// No device takes a node whose size depends on its data. This turns NonZero and NonMaxSuppression
/// into nodes that count their results, a ReadDims of that one number, and nodes that list them.
/// It leaves a node as it is unless the device `takes` those that read its data.
void count_first(ir::Graph& graph, const std::function<bool(const ir::Graph&, ir::NodeId)>& takes);

}  // namespace offramp::passes
