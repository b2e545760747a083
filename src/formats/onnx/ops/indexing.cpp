// Ops that address elements through index tensors, or find such indices.

#include "formats/formulas.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

Outputs gather(Node& node) {
  const Wire data = node.input(0);
  const Wire indices = node.input(1);
  const int axis = data.axis(node.integer("axis", 0));
  // One fixed index, as in x[:, 0], is a view. Sizes are left to the builder, which folds them.
  if (indices.rank() == 0 && indices.constant() != nullptr && !node.known_dims(data.id())) {
    const Dim index = node.constant_int(1);
    node.require_at_least(data.size(axis), max(index + 1, -index),
                          fmt::format("the size of an axis with index {} in range", index));
    return data.stride(axis, index.value() < 0 ? index + data.size(axis) : index, 1, 1)
        .squeeze(axis);
  }
  return data.gather(axis, indices);
}

Outputs gather_elements(Node& node) {
  const Wire data = node.input(0);
  return data.apply(ir::GatherElements{data.axis(node.integer("axis", 0))}, {node.input(1)});
}

/// The length of the last axis decides the rank of the result.
Wire coordinates(Node& node) {
  Node::fixed(node.input(1).size(-1));
  return node.input(1);
}

Outputs gather_nd(Node& node) {
  const Wire indices = coordinates(node);
  return node.input(0).apply(ir::GatherNd{indices.axis(node.integer("batch_dims", 0))}, {indices});
}

/// `op` is either scatter, and gets its reduction here.
template <class Op>
Wire scatter(Node& node, Op op, Wire indices) {
  using enum BinaryKind;
  op.combine = node.choice<std::optional<BinaryKind>>("reduction", {{"none", std::nullopt},
                                                                    {"add", Add},
                                                                    {"mul", Mul},
                                                                    {"max", Max},
                                                                    {"min", Min},
                                                                    {"mean", Add}});
  const Wire data = node.input(0);
  const Wire updates = node.input(2);
  if (node.text("reduction", "") != "mean") {
    return data.apply(op, {indices, updates});
  }
  const DType wide = is_float(data.dtype())            ? DType::Float64
                     : is_signed_integer(data.dtype()) ? DType::Int64
                                                       : DType::UInt64;
  const Wire sums = data.cast(wide).apply(op, {indices, updates.cast(wide)});
  const Wire one = sums.scalar(1);
  const Wire counts =
      one.broadcast(data.shape()).apply(op, {indices, one.broadcast(updates.shape())});
  // Integers round down.
  return ((is_float(wide) ? sums : sums - sums.apply(Mod, counts)) / counts).cast(data.dtype());
}

Outputs scatter_elements(Node& node) {
  return scatter(node, ir::ScatterElements{node.input(0).axis(node.integer("axis", 0))},
                 node.input(1));
}

Outputs scatter_nd(Node& node) {
  return scatter(node, ir::ScatterNd{}, coordinates(node));
}

Outputs tensor_scatter(Node& node) {
  const Wire cache = node.input(0);
  const Wire update = node.input(1);
  const int axis = cache.axis(node.integer("axis", -2));
  Wire positions = cache.iota(update.size(axis)).along(axis, cache.rank());
  if (node.has_input(2)) {
    positions = positions + node.input(2).along(0, cache.rank());
  }
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    positions = positions.apply(BinaryKind::Mod, positions.scalar_of(cache.size(axis)));
  }
  return cache.apply(ir::ScatterElements{axis}, {positions.broadcast(update.shape()), update});
}

Outputs reverse_sequence(Node& node) {
  return formats::reverse_sequences(node.input(0), node.input(1), node.integer("time_axis", 0),
                                    node.integer("batch_axis", 1));
}

Outputs non_zero(Node& node) {
  return node.input(0).apply(ir::NonZero{});
}

Outputs compress(Node& node) {
  const Wire chosen = node.input(1).of_rank(1).apply(ir::NonZero{}).squeeze(0);
  const Wire x = node.input(0);
  return node.has("axis") ? x.gather(node.integer("axis"), chosen) : x.flatten().gather(0, chosen);
}

Outputs top_k(Node& node) {
  const Wire x = node.input(0);
  const int axis = x.axis(node.integer("axis", -1));
  const Dim count = node.has("k") ? node.integer("k") : dim_of(node.input(1));
  node.ignore({"sorted"});  // Where any order is allowed, the sorted one is too.
  const Wire indices = x.apply(ir::ArgTop{axis, count, node.flag("largest", true)});
  return {x.apply(ir::GatherElements{axis}, {indices}), indices};
}

Outputs unique(Node& node) {
  const Wire x = node.has("axis") ? node.input(0) : node.input(0).flatten();
  const int axis = x.axis(node.integer("axis", 0));
  const Wire slices = x.move_axis(axis, 0);
  const Wire rows = slices.reshape({x.size(axis), product(slices.sizes_from(1))});
  const Wires groups = rows.apply_multi(ir::UniqueRows{node.flag("sorted", true)});
  return {x.gather(axis, groups[0]), groups[0], groups[1], groups[2]};
}

constexpr OpEntry indexing_table[] = {
    {"Compress", compress},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"NonZero", non_zero},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
    {"TopK", top_k},
    {"Unique", unique},
};

}  // namespace

const OpTable indexing_ops = indexing_table;

}  // namespace offramp::onnx
