#include <algorithm>

#include "ir/ops/concat.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/views.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

bool changes_nothing(const Builder& builder, const Node& node) {
  if (const auto* transpose = node.op.as<Transpose>()) {
    return transpose->order == row_major(builder.rank(node.output()));
  }
  if (const auto* slice = node.op.as<Slice>()) {
    // Taking every element with step 1 leaves only one possible start.
    if (std::ranges::any_of(slice->steps, [](auto step) { return step != 1; })) {
      return false;
    }
  } else if (!node.op.is<Reshape>() && !node.op.is<Broadcast>() && !node.op.is<Pad>()) {
    return false;
  }
  return builder.shape(node.input(0)) == builder.shape(node.output());
}

Patch drop_empty_parts(Builder& builder, const Node& node, int axis) {
  ValueIds parts = node.inputs;
  std::erase_if(parts, [&](ValueId part) { return builder.shape(part)[axis] == 0; });
  if (parts.empty() || (parts.size() == node.inputs.size() && parts.size() > 1)) {
    return std::nullopt;
  }
  return ValueIds{builder.concat(std::move(parts), axis)};
}

}  // namespace

Patch simplify_movement(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  if (changes_nothing(builder, node)) {
    return ValueIds{node.input(0)};
  }
  if (const auto* concat = node.op.as<Concat>()) {
    return drop_empty_parts(builder, node, concat->axis);
  }
  const ValueId x = node.input(0);
  if (node.op.is<Reshape>() && graph.produced_by<Reshape>(x) != nullptr) {
    return ValueIds{builder.reshape(source_of(graph, x), builder.shape(node.output()))};
  }
  if (node.op.is<Broadcast>() && graph.produced_by<Broadcast>(x) != nullptr) {
    return ValueIds{builder.broadcast(source_of(graph, x), builder.shape(node.output()))};
  }
  if (const auto* outer = node.op.as<Transpose>()) {
    if (const auto* inner = graph.produced_by<Transpose>(x)) {
      return ValueIds{builder.transpose(source_of(graph, x), permuted(inner->order, outer->order))};
    }
  }
  return std::nullopt;
}

}  // namespace offramp::passes
