#pragma once

#include <functional>
#include <vector>

#include "ir/graph.hpp"
#include "offramp/options.hpp"

namespace offramp::gpu {

/// What a node that multiplies matrices of type `dtype` converts them to.
DType factor_type(const ir::Node& node, DType dtype, Precision precision);

/// A partition after the rewrites that hold at every shape.
struct FusedGraph {
  /// Whether a node runs as the simpler ops that it expands to.
  using Expands = std::function<bool(const ir::Graph&, const ir::Node&)>;

  FusedGraph(ir::Graph accepted, Precision precision, const Expands& is_expanded);

  Precision precision;
  ir::Graph graph;
  /// Per value.
  std::vector<DType> storage_types;
  /// Whether it has only one shape.
  bool is_static = true;
};

}  // namespace offramp::gpu
