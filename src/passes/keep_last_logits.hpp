#pragma once

#include <string_view>

#include "ir/graph.hpp"

namespace offramp::passes {

/// The output of a decoder that holds [batch, position, token] scores.
inline constexpr std::string_view logits_name = "logits";

/// Adds a Bool vector as the last input, and has the product that makes the logits compute only as
/// many of the last positions as that vector is long. Does nothing, and returns false, unless only
/// elementwise work lies between a product and that output.
bool keep_last_logits(ir::Graph& graph);

}  // namespace offramp::passes
