#pragma once

#include <span>
#include <string_view>

#include "ir/graph.hpp"

// For `Device::check`. Each throws an UnsupportedError in words for the user.

namespace offramp::whole_graph {

void require(bool condition, std::string_view reason);
void require_op_among(const ir::Node& node, std::span<const std::string_view> names);
/// For all the node's inputs and outputs.
void require_types(const ir::Graph& graph, const ir::Node& node, std::span<const DType> dtypes,
                   int max_rank);

}  // namespace offramp::whole_graph
