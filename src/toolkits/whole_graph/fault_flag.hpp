#pragma once

#include "ir/graph.hpp"

namespace offramp::whole_graph {

/// An index out of range or an integer divided by zero is an error that vendors do not report. This
/// makes both harmless in a graph of fixed shapes. If either can occur, it adds a last output, one
/// Float32 that is not zero if one did. Returns the nodes in which one can, by their former ids.
std::vector<ir::NodeId> add_fault_flag(ir::Graph& graph);

}  // namespace offramp::whole_graph
