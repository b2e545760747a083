#pragma once

#include <span>

#include "ir/graph.hpp"

namespace offramp::graph_builder {

/// What a vendor's ops need, as data. Each switches on a rewrite.
struct Quirks {
  /// The operands of a Binary or a MatMul have one rank.
  bool equal_ranks = false;
  /// The operands of a MatMul have the same leading sizes.
  bool equal_batches = false;
  /// Windows are two-dimensional, where they can be made so.
  bool planar_windows = false;
  /// No pool sums, and none has `ceil_mode` where more padding says the same.
  bool plain_pools = false;
  /// An average that counts its padding has a Pad before it instead.
  bool unpadded_averages = false;
  /// Likewise a depthwise convolution.
  bool unpadded_depthwise = false;
  bool no_prelu = false;
  /// A product with constant weights, and its bias, become a Dense.
  bool has_dense = false;
  /// Slices that cut an axis into equal parts become a Split.
  bool has_split = false;
  /// If not empty, Quantize and Dequantize give way to OnIntegers, around these ops where they can.
  std::span<const std::string_view> integer_ops = {};
};

/// Shapes may be open. Leaves the graph compact.
void legalize(ir::Graph& graph, const Quirks& quirks);

/// The graph of one node, with the nodes that make its constant operands.
ir::Graph isolate(const ir::Graph& graph, ir::NodeId id);

bool is_depthwise(const ir::Graph& graph, const ir::Node& node, std::int64_t groups);

}  // namespace offramp::graph_builder
