// Ops that read or change shapes and leave the elements alone.

#include "formats/tflite/ops/table.hpp"

namespace offramp::tflite {
namespace {

Outputs shape_of(Node& node) {
  node.select_part(ComplexPart::Real);
  return node.wire(node.dim_values(node.stored(0).shape()));
}

Outputs rank_of(Node& node) {
  node.select_part(ComplexPart::Real);
  return node.wire(node.dim_value(node.stored(0).rank()));
}

/// The shape is the second input if that is a vector, and otherwise an option.
Dims target_shape(Node& node) {
  if (node.has_input(1) && node.stored(1).rank() == 1 && is_integer(node.stored(1).dtype())) {
    return node.dims(1);
  }
  // The first converters wrote [0] for the shape of a scalar.
  const Ints& given = node.integers("new_shape");
  return given == Ints{0} ? Dims() : to_dims(given);
}

Outputs reshape(Node& node) {
  const Wire x = node.stored(0);
  Dims target = target_shape(node);
  Dims is_open(target.size(), 0);
  Dim known = 1;
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    if (may_be_negative(target[axis])) {
      node.require_at_least(target[axis], -1, "an entry of the target shape");
      is_open[axis] = is_less(target[axis], 0);
      // An open size counts as 1 until it is inferred.
      target[axis] = max(target[axis], is_open[axis]);
    }
    known = known * target[axis];
  }
  node.require_at_least(1 - sum(is_open), 0, "one less the number of sizes to infer");
  const Dim inferred = floor_div(product(x.shape()), known);
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    target[axis] = select(is_open[axis], inferred, target[axis]);
  }
  return x.reshape(target);
}

Outputs squeeze(Node& node) {
  const Wire x = node.stored(0);
  const auto axes = transformed<std::vector<int>>(node.integers("squeeze_dims"),
                                                  [&](std::int64_t axis) { return x.axis(axis); });
  Dims kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    // Without axes, an open size stays. That is the rank which the converter has given the result.
    if (axes.empty() ? x.size(axis) == 1 : contains(axes, axis)) {
      node.require_equal(x.size(axis), 1, fmt::format("the size of axis {}", axis));
    } else {
      kept.push_back(x.size(axis));
    }
  }
  return x.reshape(kept);
}

Outputs expand_dims(Node& node) {
  return node.stored(0).unsqueeze(node.constant_int(1));
}

Outputs transpose(Node& node) {
  const Wire x = node.stored(0);
  return reordered(x, ir::resolve_axes(node.constant_ints(1), x.rank()));
}

Outputs broadcast_to(Node& node) {
  return node.stored(0).broadcast(node.dims(1));
}

Outputs broadcast_args(Node& node) {
  return node.wire(node.dim_values(formats::broadcast_shapes(node, node.dims(0), node.dims(1))));
}

Outputs tile(Node& node) {
  return formats::tile(node.stored(0), node.dims(1));
}

constexpr OpEntry shape_table[] = {
    {"BROADCAST_ARGS", broadcast_args},      {"BROADCAST_TO", each_part<broadcast_to>},
    {"EXPAND_DIMS", each_part<expand_dims>}, {"RANK", rank_of},
    {"RESHAPE", each_part<reshape>},         {"SHAPE", shape_of},
    {"SQUEEZE", each_part<squeeze>},         {"TILE", each_part<tile>},
    {"TRANSPOSE", each_part<transpose>},
};

}  // namespace

const OpTable shape_ops = shape_table;

}  // namespace offramp::tflite
