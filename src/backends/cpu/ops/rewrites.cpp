#include "backends/cpu/ops/rewrites.hpp"

#include <algorithm>

#include "backends/cpu/engine/epilogue.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/rewrite.hpp"

namespace offramp::cpu {
namespace {

/// Builds a Concat on an earlier one of its first parts, as densely connected networks have them.
/// Each is then a view of the next, and no part is copied.
ir::Patch extend_concat(ir::Builder& builder, const ir::Node& node) {
  const auto* concat = node.op.as<ir::Concat>();
  if (concat == nullptr) {
    return std::nullopt;
  }
  const ir::Graph& graph = builder.graph();
  for (const ir::NodeId reader : graph.uses(node.inputs.front())) {
    const ir::Node& other = graph.node(reader);
    const auto* earlier = other.op.as<ir::Concat>();
    if (earlier != nullptr && earlier->axis == concat->axis && other.inputs.size() > 1 &&
        other.inputs.size() + 1 == node.inputs.size() &&
        std::equal(other.inputs.begin(), other.inputs.end(), node.inputs.begin())) {
      return ir::ValueIds{builder.add(*concat, {other.output(), node.inputs.back()})};
    }
  }
  return std::nullopt;
}

/// A pointwise convolution of channels that were each multiplied by one number, as squeeze and
/// excitation does, is one with scaled weights. Those are fewer than the pixels in early layers.
ir::Patch scale_weights(ir::Builder& builder, const ir::Node& node) {
  // Weights are also packed after they are scaled.
  constexpr Index min_pixels_per_output = 4;
  const ir::Graph& graph = builder.graph();
  const auto* conv = node.op.as<ir::Conv>();
  const auto* product = conv ? graph.produced_by<ir::Binary>(node.inputs[0]) : nullptr;
  if (product == nullptr || product->kind != ir::BinaryKind::Mul || conv->groups != 1 ||
      element_count(conv->window.kernel) != 1 || !graph.has_single_use(node.inputs[0])) {
    return std::nullopt;
  }
  const Dims& image = builder.shape(node.inputs[0]);
  const Dim spare = offramp::product(std::span(image).subspan(2)) -
                    builder.shape(node.output())[1] * min_pixels_per_output;
  const ir::ValueIds& factors = graph.node(graph.producer(node.inputs[0])).inputs;
  for (const int i : {0, 1}) {
    if (spare.lower_bound() >= 0 && builder.shape(factors[1 - i]) == image &&
        role_of(builder.shape(factors[i]), image, 1) == OperandRole::PerColumn) {
      const ir::ValueId weights = builder.binary(ir::BinaryKind::Mul, node.inputs[1], factors[i]);
      return ir::ValueIds{builder.add(*conv, {factors[1 - i], weights, node.input(2)})};
    }
  }
  return std::nullopt;
}

}  // namespace

void avoid_memory_passes(ir::Graph& graph) {
  // Longest first, while the shorter ones still list their parts.
  const std::vector<ir::NodeId> nodes = graph.nodes();
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
    if (!graph.is_removed(*id)) {
      ir::rewrite_node(graph, *id, extend_concat);
    }
  }
  graph.compact();
  ir::rewrite_graph(graph, scale_weights);
}

}  // namespace offramp::cpu
