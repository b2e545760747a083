#pragma once

#include "ir/graph.hpp"

namespace offramp::whole_graph {

/// A partition at one shape, without what vendors' compilers choke on: symbols, empty tensors,
/// unused inputs, and outputs that no node of their own makes.
struct FixedGraph {
  /// What is left of an output of the partition.
  struct Origin {
    enum class Kind : std::uint8_t { Computed, Constant, Input, EarlierOutput };

    Kind kind = Kind::Computed;
    /// Among the partition's inputs or outputs, for a copy of one.
    std::size_t position = 0;
    Tensor constant = {};
    std::size_t bytes = 0;
  };

  /// Compact, and perhaps without any output. Its ports are "input0", "output0" and so on.
  ir::Graph graph;
  /// For each of its inputs, the position among the partition's.
  std::vector<std::size_t> inputs;
  /// For each of the partition's outputs. The computed ones are the graph's, in order.
  std::vector<Origin> outputs;
};

/// Throws a CompileError for a node that needs both an empty tensor and one that is computed.
FixedGraph fix_shapes(const ir::Graph& partition, const Bindings& bindings);

/// Equal only for graphs that compute the same thing with the same weights, whatever their names.
std::string identity_of(const ir::Graph& fixed);

}  // namespace offramp::whole_graph
