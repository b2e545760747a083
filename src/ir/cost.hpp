#pragma once

#include <optional>

#include "ir/graph.hpp"

// What nodes cost. Each answer is none if it depends on a symbol that `bindings` lacks.

namespace offramp::ir {

/// None also for a value that is no tensor of known rank.
std::optional<double> bytes_of(const Type& type, const Bindings& bindings = {});

/// A multiply-add counts as two, and moving data as nothing.
std::optional<double> flops_of(const Graph& graph, const Node& node, const Bindings& bindings = {});

}  // namespace offramp::ir
