#include <bit>

#include "ir/ops/fourier.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace offramp::passes {
namespace {

/// Whether `value` is picked from a spectrum whose length is no power of two.
bool is_from_uneven_spectrum(const ir::Graph& graph, ir::ValueId value) {
  constexpr int longest_path = 8;
  for (int i = 0; i < longest_path && graph.producer(value) != ir::NodeId::None; ++i) {
    const ir::Node& node = graph.producing_node(value);
    if (node.op.is<ir::Fourier>()) {
      const Dims& shape = graph.type(value).shape;
      const std::optional<Shape> length = constants_of(Dims{shape[shape.size() - 2]});
      return length && !std::has_single_bit(static_cast<std::uint64_t>(length->front()));
    }
    if (!node.op.traits().is_view && !node.op.traits().picks_elements && !node.op.is<ir::Cast>()) {
      return false;
    }
    value = node.inputs[0];
  }
  return false;
}

}  // namespace

ir::Patch settle_phase(ir::Builder& builder, const ir::Node& node) {
  if (!node.op.is<ir::Select>()) {
    return std::nullopt;
  }
  const ir::Graph& graph = builder.graph();
  const auto test = match_binary(graph, node.inputs[0], ir::BinaryKind::Less);
  const auto turned = match_offset(graph, node.inputs[1]);
  const auto slope = turned ? match_unary(graph, turned->value, ir::UnaryKind::Atan) : std::nullopt;
  const auto parts = slope ? match_binary(graph, *slope, ir::BinaryKind::Div) : std::nullopt;
  if (!test || !parts || ir::scalar_constant(graph, test->left) != 0.0 ||
      test->right != parts->left || !is_from_uneven_spectrum(graph, parts->left)) {
    return std::nullopt;
  }
  const ir::ValueId is_above = builder.binary(ir::BinaryKind::LessEqual, test->left, test->right);
  return ir::ValueIds{builder.add(node.op, {is_above, node.inputs[1], node.inputs[2]})};
}

}  // namespace offramp::passes
