#pragma once

#include <optional>

#include "ir/graph.hpp"

// Computing a node's results before any run.

namespace offramp::ir {

/// How many elements a tensor may have and still count as shape arithmetic.
constexpr std::int64_t max_symbolic_elements = 64;

/// The results of a node whose inputs are all constants and whose attributes hold no symbols, if
/// they have at most `max_elements` each. None also if evaluating fails: the node may lie in a
/// branch that never runs, so the error is left to run time.
std::optional<std::vector<Tensor>> fold_constants(const Graph& graph, NodeId id,
                                                  std::int64_t max_elements);

/// The elements of a small integer or Bool value that is a constant or a DimValues.
std::optional<Dims> symbolic_elements(const Graph& graph, ValueId value);

/// The elements of a node's one result, if they follow from the symbolic elements of its inputs.
std::optional<Dims> fold_symbols(const Graph& graph, NodeId id);

}  // namespace offramp::ir
