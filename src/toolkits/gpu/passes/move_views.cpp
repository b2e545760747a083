#include "toolkits/gpu/passes/move_views.hpp"

#include <algorithm>
#include <array>

#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/views.hpp"
#include "ir/rewrite.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/passes/fuse.hpp"

namespace offramp::gpu {
namespace {

using ir::ValueId;

/// For each axis of `whole`, the axes of `parts` that it is split into; none if that is not all
/// that tells them apart.
std::optional<std::vector<AxisOrder>> find_splits(const Dims& whole, const Dims& parts) {
  std::vector<AxisOrder> splits;
  int next = 0;
  for (const Dim& size : whole) {
    AxisOrder& split = splits.emplace_back();
    for (Dim covered = 1; split.empty() || covered != size; ++next) {
      if (next == parts.size()) {
        return std::nullopt;
      }
      covered = covered * parts[next];
      split.push_back(next);
    }
  }
  return next == parts.size() ? std::optional(std::move(splits)) : std::nullopt;
}

/// Merging axes may need a copy, which is wasted if they are split again after a transpose.
ir::Patch split_before_transposing(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const auto* reshape = node.op.as<ir::Reshape>();
  const auto* transpose =
      reshape != nullptr ? graph.produced_by<ir::Transpose>(node.inputs[0]) : nullptr;
  if (transpose == nullptr) {
    return std::nullopt;
  }
  const ValueId merged = graph.producing_node(node.inputs[0]).inputs[0];
  const auto splits = find_splits(builder.shape(node.inputs[0]), reshape->shape);
  if (!splits || graph.produced_by<ir::Reshape>(merged) == nullptr) {
    return std::nullopt;
  }
  AxisOrder untransposed;
  for (const int axis : inverse(transpose->order)) {
    untransposed.insert(untransposed.end(), (*splits)[axis].begin(), (*splits)[axis].end());
  }
  const ValueId split = builder.reshape(graph.producing_node(merged).inputs[0],
                                        permuted(reshape->shape, untransposed));
  return ir::ValueIds{builder.transpose(split, inverse(untransposed))};
}

bool is_reversible_view(const ir::Op& op) {
  return op.is<ir::Reshape>() || op.is<ir::Transpose>();
}

/// Whether only reversible views and binary ops, none of them shared, lie between a product and
/// `value`.
bool follows_product(const ir::Graph& graph, ValueId value, int steps_left = 6) {
  if (steps_left == 0 || graph.producer(value) == ir::NodeId::None ||
      !graph.has_single_use(value)) {
    return false;
  }
  const ir::Node& node = graph.producing_node(value);
  return anchor_of(node).is<ir::MatMul>() ||
         ((is_reversible_view(node.op) || node.op.is<ir::Binary>()) &&
          std::ranges::any_of(node.inputs, [&](ValueId input) {
            return follows_product(graph, input, steps_left - 1);
          }));
}

/// `view(product) + residual` becomes `view(product + inverse view(residual))`, an epilogue.
ir::Patch combine_before_viewing(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  if (!node.op.is<ir::Binary>() || node.keep_precision ||
      builder.shape(node.inputs[0]) != builder.shape(node.inputs[1])) {
    return std::nullopt;
  }
  // With products on both sides, the view would move back and forth for ever.
  const int side = follows_product(graph, node.inputs[0]) ? 0 : 1;
  if ((side == 0) == follows_product(graph, node.inputs[1])) {
    return std::nullopt;
  }
  const ValueId other = node.inputs[1 - side];
  const ir::Node& view = graph.producing_node(node.inputs[side]);
  if (!is_reversible_view(view.op)) {
    return std::nullopt;
  }
  const auto* transpose = view.op.as<ir::Transpose>();
  ir::ValueIds operands(2, view.inputs[0]);
  operands[1 - side] = transpose != nullptr ? builder.transpose(other, inverse(transpose->order))
                                            : builder.reshape(other, builder.shape(view.inputs[0]));
  return ir::ValueIds{builder.add(view.op, {builder.add(node.op, operands)})};
}

/// PyTorch writes a group norm as an instance norm between two reshapes, which would each copy a
/// channels-last tensor.
ir::Patch normalize_groups_in_place(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const auto* norm =
      node.op.is<ir::Reshape>() ? graph.produced_by<ir::GroupNorm>(node.inputs[0]) : nullptr;
  if (norm == nullptr || !graph.has_single_use(node.inputs[0])) {
    return std::nullopt;
  }
  ir::ValueIds inputs = graph.producing_node(node.inputs[0]).inputs;
  const Dims shape = builder.shape(node.output());
  const Dims grouped = builder.shape(inputs[0]);
  const std::optional<Shape> channels =
      shape.size() > 2 ? constants_of(Dims{shape[1], grouped[1]}) : std::nullopt;
  if (!channels || shape[0] != grouped[0] || (*channels)[1] == 0 ||
      (*channels)[0] % (*channels)[1] != 0 ||
      graph.produced_by<ir::Reshape>(inputs[0]) == nullptr ||
      builder.shape(graph.producing_node(inputs[0]).inputs[0]) != shape ||
      graph.constant(inputs[1]) == nullptr || graph.constant(inputs[2]) == nullptr) {
    return std::nullopt;
  }
  const ir::GroupNorm op = *norm;
  const auto [all, given] = std::pair((*channels)[0], (*channels)[1]);
  inputs[0] = graph.producing_node(inputs[0]).inputs[0];
  for (const int i : {1, 2}) {
    const Tensor column = graph.constant(inputs[i])->reshaped({given, 1});
    inputs[i] = builder.constant(broadcast_view(column, {given, all / given}).reshaped({all}));
  }
  return ir::ValueIds{builder.add(op, inputs)};
}

}  // namespace

void move_views(ir::Graph& graph) {
  ir::rewrite_graph(graph, gather_rows);
  const std::array<ir::Rewrite, 3> rewrites = {split_before_transposing, combine_before_viewing,
                                               normalize_groups_in_place};
  ir::rewrite_graph(graph, rewrites);
}

}  // namespace offramp::gpu
