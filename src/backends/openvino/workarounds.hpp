#pragma once

#include "ir/graph.hpp"

// For nodes that OpenVINO is given although, left alone, it would compute them differently.

namespace offramp::openvino {

/// A compact graph of fixed shapes, with the nodes that OpenVINO would get wrong spelled another
/// way.
ir::Graph adapted(ir::Graph graph);

/// On x86 without VNNI, OpenVINO adds pairs of 8-bit products in 16 bits. That is safe only for
/// weights of 7 bits.
bool int8_may_saturate(const ir::Graph& graph);

}  // namespace offramp::openvino
