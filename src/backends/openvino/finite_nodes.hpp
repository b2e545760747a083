#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace offramp::openvino {

/// For each node of a compact graph of fixed shapes: whether it is sure to read and make only
/// finite numbers. That is shown for the layers that follow a Dequantize, which must reach OpenVINO
/// as they are if it is to run them on integers.
std::vector<bool> find_finite_nodes(const ir::Graph& graph);

}  // namespace offramp::openvino
