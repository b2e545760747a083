// Ops that cut tensors apart, pad them and join them.

#include <limits>

#include "formats/tflite/ops/table.hpp"

namespace offramp::tflite {
namespace {

/// A size of -1 takes all that is left.
Dim size_or_rest(const Dim& size, const Dim& rest) {
  return may_be_negative(size) ? select(is_less(size, 0), rest, size) : size;
}

Outputs slice(Node& node) {
  const Wire x = node.stored(0);
  ir::Slice op{node.dims(1), Ints(x.rank(), 1), node.dims(2)};
  require_count(op.starts.size(), x.rank(), "starts");
  require_count(op.sizes.size(), x.rank(), "sizes");
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.sizes[axis] = size_or_rest(op.sizes[axis], x.size(axis) - op.starts[axis]);
    node.require_at_least(op.starts[axis], 0, "the start of a slice");
    node.require_at_least(op.sizes[axis], 0, "the size of a slice");
    node.require_at_least(x.size(axis), op.starts[axis] + op.sizes[axis],
                          fmt::format("the size of axis {}", axis));
    op.sizes[axis] = max(op.sizes[axis], 0);
  }
  return op.sizes == x.shape() ? x : x.apply(std::move(op));
}

/// Python's indexing. Each entry of the bounds is a range, an index, an ellipsis or a new axis, as
/// the masks say.
Outputs strided_slice(Node& node) {
  constexpr std::int64_t beyond = std::numeric_limits<std::int64_t>::max();
  constexpr int mask_bits = 32;
  const Wire x = node.stored(0);
  const Dims begins = node.dims(1);
  const Dims ends = node.dims(2);
  const Ints steps = node.constant_ints(3);
  require_count(begins.size(), steps.size(), "starts");
  require_count(ends.size(), steps.size(), "ends");
  const auto is_set = [&](const char* mask, std::size_t i) {
    return i < mask_bits && ((node.integer(mask) >> i) & 1) != 0;
  };
  int spare_axes = x.rank();
  for (std::size_t i = 0; i < steps.size(); ++i) {
    spare_axes -= is_set("ellipsis_mask", i) || is_set("new_axis_mask", i) ? 0 : 1;
  }
  node.require_at_least(spare_axes, 0, "the rank less the number of indices");

  ir::Slice op{Dims(x.rank(), 0), Ints(x.rank(), 1), x.shape()};
  Dims shape;
  int axis = 0;
  const auto keep_spare_axes = [&] {
    for (; spare_axes > 0; --spare_axes) {
      shape.push_back(x.size(axis++));
    }
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (is_set("ellipsis_mask", i)) {
      keep_spare_axes();
    } else if (is_set("new_axis_mask", i)) {
      shape.emplace_back(1);
    } else if (is_set("shrink_axis_mask", i)) {
      const Dim index = is_set("begin_mask", i) ? (steps[i] > 0 ? 0 : -1) : begins[i];
      op.starts[axis] = may_be_negative(index) ? index + (is_less(index, 0) * x.size(axis)) : index;
      op.sizes[axis] = 1;
      node.require_at_least(op.starts[axis], 0, "an index, counted from the start,");
      node.require_at_least(x.size(axis), op.starts[axis] + 1,
                            fmt::format("the size of axis {}", axis));
      ++axis;
    } else {
      const bool is_forward = steps[i] > 0;
      const Dim begin = is_set("begin_mask", i) ? (is_forward ? 0 : beyond) : begins[i];
      const Dim end = is_set("end_mask", i) ? (is_forward ? beyond : -beyond) : ends[i];
      const bool is_length = node.flag("offset") && !is_set("end_mask", i);
      formats::slice_axis(op, axis, begin, is_length ? begins[i] + end : end, steps[i], true);
      shape.push_back(op.sizes[axis++]);
    }
  }
  keep_spare_axes();
  const bool is_whole = op.sizes == x.shape() && op.steps == Ints(x.rank(), 1);
  return (is_whole ? x : x.apply(std::move(op))).reshape(shape);
}

Outputs split_evenly(Node& node) {
  const Wire x = node.stored(1);
  const int axis = x.axis(node.constant_int(0));
  return formats::split(x, axis,
                        Dims(node.output_count(), floor_div(x.size(axis), node.output_count())));
}

Outputs split_by_sizes(Node& node) {
  const Wire x = node.stored(0);
  const int axis = x.axis(node.constant_int(2));
  Dims lengths = node.dims(1);
  const Dim rest = x.size(axis) - sum(lengths) - 1;
  for (Dim& length : lengths) {
    length = size_or_rest(length, rest);
  }
  return formats::split(x, axis, lengths);
}

Outputs unpack(Node& node) {
  const Wire x = node.stored(0);
  const int axis = x.axis(node.integer("axis"));
  node.require_equal(x.size(axis), node.output_count(), "the size of the unpacked axis");
  Wires parts;
  for (int i = 0; i < node.output_count(); ++i) {
    parts.push_back(x.at(axis, i));
  }
  return parts;
}

Outputs pack(Node& node) {
  Wires parts = node.all_stored();
  for (Wire& part : parts) {
    part = part.unsqueeze(node.integer("axis"));
  }
  return concat(parts, node.integer("axis"));
}

/// The parts may have other scales than the whole.
Outputs concatenation(Node& node) {
  Wires parts = {node.input(0)};
  for (int i = 1; i < node.input_count(); ++i) {
    parts.push_back(node.input(i));
  }
  if (parts[0].rank() == 0) {
    for (Wire& part : parts) {
      part = part.reshape({1});
    }
  }
  return node.activated(concat(parts, node.integer("axis")));
}

Outputs reverse(Node& node) {
  Wire x = node.stored(0);
  for (const int axis : ir::resolve_axes(node.constant_ints(1), x.rank())) {
    x = x.reverse(axis);
  }
  return x;
}

struct Margins {
  Dims before;
  Dims after;
};

/// Input `i` has a pair for each of `count` axes, of which the first is `first`.
Margins margins_of(Node& node, int i, int first, std::size_t count) {
  const Dims pairs = node.dims(i);
  require_count(pairs.size(), 2 * count, "margins");
  Margins margins{Dims(node.stored(0).rank(), 0), Dims(node.stored(0).rank(), 0)};
  for (std::size_t axis = 0; axis < count; ++axis) {
    margins.before[first + axis] = pairs[2 * axis];
    margins.after[first + axis] = pairs[(2 * axis) + 1];
    node.require_at_least(min(pairs[2 * axis], pairs[(2 * axis) + 1]), 0, "a margin");
  }
  return margins;
}

/// The integer that stands for zero in the first input, or nothing if that is plain zero.
Wire stored_zero(Node& node) {
  const TensorDef& tensor = node.input_tensor(0);
  const bool has_zero_point = tensor.quantization && bit_width(tensor.dtype) <= 16;
  return has_zero_point ? node.wire(tensor.quantization->zero_point).item().cast(tensor.dtype)
                        : Wire();
}

Outputs pad(Node& node) {
  const Wire x = node.stored(0);
  const auto [before, after] = margins_of(node, 1, 0, x.rank());
  return formats::pad_or_crop(x, ir::PadMode::Constant, before, after,
                              node.has_input(2) ? node.stored(2).item() : stored_zero(node));
}

Outputs mirror_pad(Node& node) {
  Wire x = node.stored(0);
  const auto [before, after] = margins_of(node, 1, 0, x.rank());
  if (!node.flag("mode")) {
    return formats::pad_or_crop(x, ir::PadMode::Reflect, before, after, {});
  }
  // The symmetric mode repeats the edge as well.
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] != 0 || after[axis] != 0) {
      x = concat({x.narrow(axis, 0, before[axis]).reverse(axis), x,
                  x.narrow(axis, x.size(axis) - after[axis], after[axis]).reverse(axis)},
                 axis);
    }
  }
  return x;
}

Dims block_sizes(Node& node) {
  Dims blocks = node.dims(1);
  node.require_at_least(node.stored(0).rank(), std::ssize(blocks) + 1, "the rank");
  for (const Dim& block : blocks) {
    node.require_at_least(block, 1, "the size of a block");
  }
  return blocks;
}

/// From [batch, count, block, count, block, ..., rest] to [blocks..., batch, counts..., rest].
AxisOrder blocks_first(int block_axes) {
  AxisOrder order;
  for (int i = 0; i < block_axes; ++i) {
    order.push_back(2 + (2 * i));
  }
  order.push_back(0);
  for (int i = 0; i <= block_axes; ++i) {
    order.push_back(1 + (2 * i));
  }
  return order;
}

Outputs space_to_batch(Node& node) {
  const Dims blocks = block_sizes(node);
  const auto count = static_cast<int>(blocks.size());
  const auto [before, after] = margins_of(node, 2, 1, count);
  const Wire x =
      formats::pad_or_crop(node.stored(0), ir::PadMode::Constant, before, after, stored_zero(node));
  Dims apart = {x.size(0)};
  Dims result = x.shape();
  result[0] = x.size(0) * product(blocks);
  for (int i = 0; i < count; ++i) {
    result[i + 1] = floor_div(x.size(i + 1), blocks[i]);
    apart.insert(apart.end(), {result[i + 1], blocks[i]});
  }
  apart.push_back(product(x.sizes_from(count + 1)));
  return x.reshape(apart).transpose(blocks_first(count)).reshape(result);
}

Outputs batch_to_space(Node& node) {
  const Wire x = node.stored(0);
  const Dims blocks = block_sizes(node);
  const auto count = static_cast<int>(blocks.size());
  Dims apart = blocks;
  Dims joined = x.shape();
  joined[0] = apart.emplace_back(floor_div(x.size(0), product(blocks)));
  for (int i = 0; i < count; ++i) {
    joined[i + 1] = apart.emplace_back(x.size(i + 1)) * blocks[i];
  }
  apart.push_back(product(x.sizes_from(count + 1)));
  Wire result = x.reshape(apart).transpose(inverse(blocks_first(count))).reshape(joined);
  const auto [before, after] = margins_of(node, 2, 1, count);
  for (int axis = 1; axis <= count; ++axis) {
    result = result.narrow(axis, before[axis], joined[axis] - before[axis] - after[axis]);
  }
  return result;
}

constexpr OpEntry slicing_table[] = {
    {"BATCH_TO_SPACE_ND", batch_to_space},
    {"CONCATENATION", each_part<concatenation>},
    {"MIRROR_PAD", mirror_pad},
    {"PACK", each_part<pack>},
    {"PAD", each_part<pad>},
    {"PADV2", each_part<pad>},
    {"REVERSE_V2", each_part<reverse>},
    {"SLICE", each_part<slice>},
    {"SPACE_TO_BATCH_ND", space_to_batch},
    {"SPLIT", each_part<split_evenly>},
    {"SPLIT_V", each_part<split_by_sizes>},
    {"STRIDED_SLICE", each_part<strided_slice>},
    {"UNPACK", each_part<unpack>},
};

}  // namespace

const OpTable slicing_ops = slicing_table;

}  // namespace offramp::tflite
