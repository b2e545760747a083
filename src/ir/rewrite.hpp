#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ir/builder.hpp"

namespace offramp::ir {

/// Values that replace a node's outputs, one for one and of the same types; or nothing.
using Patch = std::optional<ValueIds>;

/// Looks at one node and what lies above it. If it matches, it builds the replacement and returns
/// it; it never edits existing nodes. Whatever it builds and then does not return is discarded.
using Rewrite = std::function<Patch(Builder& builder, const Node& node)>;

/// Tries `rewrite` on one node; returns whether it matched. Nodes that fall dead are removed, and
/// their sources pass to the node that produces the first replacement.
bool rewrite_node(Graph& graph, NodeId id, const Rewrite& rewrite);

/// Sweeps the graph in topological order until no rewrite matches, and leaves it compact. Nested
/// graphs are not entered. Returns whether anything changed.
bool rewrite_graph(Graph& graph, std::span<const Rewrite> rewrites);
bool rewrite_graph(Graph& graph, const Rewrite& rewrite);

/// The value of a constant with exactly one element, of any rank.
std::optional<double> scalar_constant(const Graph& graph, ValueId value);

}  // namespace offramp::ir
