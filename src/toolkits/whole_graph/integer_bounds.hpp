#pragma once

#include <optional>
#include <span>

#include "ir/graph.hpp"

// For vendors that compute Int32 and Int64 values in narrower types, exact only up to a limit.

namespace offramp::whole_graph {

/// Why `IntegerBounds` could not follow this node, or would always find it above `limit`.
std::optional<std::string> integer_refusal(const ir::Graph& graph, const ir::Node& node,
                                           double limit);

/// Bounds the magnitude of a graph's integers from the inputs of one run.
class IntegerBounds {
 public:
  /// `graph` has fixed shapes and no node with an `integer_refusal`, and must outlive this.
  explicit IntegerBounds(const ir::Graph& graph);

  /// The nodes that may read or make an integer beyond `limit`.
  std::vector<ir::NodeId> exceeding(double limit, std::span<const std::byte* const> inputs) const;

 private:
  const ir::Graph* graph_;
  /// For each value that is an integer constant.
  std::vector<double> constant_bounds_;
  /// Those that make integers.
  std::vector<ir::NodeId> nodes_;
  bool has_any_ = false;
};

}  // namespace offramp::whole_graph
