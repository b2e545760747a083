// Ops that cut tensors apart, pad them and join them.

#include <algorithm>

#include "formats/formulas.hpp"
#include "formats/onnx/ops/joining.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/views.hpp"

namespace offramp::onnx {
namespace {

/// The axes that an op names, or else the first `count`.
std::vector<int> axes_or_first(const Ints& given, std::size_t count, int rank) {
  if (!given.empty()) {
    return resolve_axes(given, rank);
  }
  return row_major(static_cast<int>(std::min<std::size_t>(count, rank)));
}

Outputs slice(Node& node) {
  const Wire x = node.input(0);
  const Ints given_axes = node.ints_from("axes", 3);
  Ints steps = node.ints_from("steps", 4);
  const Dims starts = node.dims_from("starts", 1);
  const Dims ends = node.dims_from("ends", 2);
  const std::vector<int> axes = axes_or_first(given_axes, starts.size(), x.rank());
  if (steps.empty()) {
    steps.assign(axes.size(), 1);
  }
  require_count(starts.size(), axes.size(), "starts");
  require_count(ends.size(), axes.size(), "ends");
  require_count(steps.size(), axes.size(), "steps");
  const ir::Slice whole{Dims(x.rank(), 0), Ints(x.rank(), 1), x.shape()};
  ir::Slice op = whole;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    formats::slice_axis(op, axes[i], starts[i], ends[i], steps[i]);
  }
  return op.sizes == whole.sizes && op.steps == whole.steps ? x : x.apply(op);
}

Outputs split(Node& node) {
  const Wire x = node.input(0);
  const int axis = x.axis(node.integer("axis", 0));
  const int count = node.output_count();
  require_count(count, node.integer("num_outputs", count), "outputs, as num_outputs says");
  Dims lengths = node.dims_from("split", 1);
  if (lengths.empty()) {
    lengths.assign(count, ceil_div(x.size(axis), count));
    if (node.opset() >= 18) {
      lengths.back() = x.size(axis) - (lengths.front() * (count - 1));
    }
  }
  require_count(lengths.size(), count, "lengths, one for each output");
  return formats::split(x, axis, lengths);
}

Outputs concatenate(Node& node) {
  return join_parts(node, node.inputs(),
                    node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis"));
}

Wire fill_value(Node& node) {
  if (node.has_input(2) && product(node.input(2).shape()) != 0) {
    return node.input(2).item();
  }
  return node.real("value", 0) == 0 ? Wire() : node.input(0).scalar(node.real("value"));
}

Outputs pad(Node& node) {
  using enum ir::PadMode;
  const Wire x = node.input(0);
  const std::vector<int> axes = axes_or_first(node.ints_from("axes", 3), x.rank(), x.rank());
  const Dims amounts = node.dims_from(node.has("paddings") ? "paddings" : "pads", 1);
  require_count(amounts.size(), 2 * axes.size(), "pads");
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[i + axes.size()];
  }
  const auto mode = node.choice<ir::PadMode>(
      "mode", {{"constant", Constant}, {"reflect", Reflect}, {"edge", Edge}, {"wrap", Wrap}});
  return formats::pad_or_crop(x, mode, before, after, fill_value(node));
}

Outputs center_crop_pad(Node& node) {
  const Wire x = node.input(0);
  const Dims target = dims_of(node.input(1));
  const std::vector<int> axes = axes_or_first(node.integers("axes"), x.rank(), x.rank());
  require_count(target.size(), axes.size(), "sizes");
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim change = target[i] - x.size(axes[i]);
    before[axes[i]] = floor_div(max(change, 0), 2) - floor_div(max(-change, 0), 2);
    after[axes[i]] = change - before[axes[i]];
  }
  return formats::pad_or_crop(x, ir::PadMode::Constant, before, after, {});
}

Outputs triangle(Node& node) {
  const Wire x = node.input(0);
  const Wire rows = x.iota(x.size(-2)).unsqueeze(1);
  const Wire diagonals = x.iota(x.size(-1)) - rows;
  const Wire edge = node.has_input(1) ? node.input(1).item() : rows.scalar(0);
  const Wire kept = node.flag("upper", true) ? edge <= diagonals : diagonals <= edge;
  return where(kept, x, node.wire(Tensor(x.dtype(), {})));
}

/// `border` is left, top, right and bottom. With a `scale`, only the first two count.
Outputs crop_image(Node& node) {
  const Wire x = node.input(0).of_rank(4);
  const Dims border = to_dims(node.integers("border"));
  require_count(border.size(), 4, "borders");
  Dims sizes = {x.size(2) - border[1] - border[3], x.size(3) - border[0] - border[2]};
  if (!node.integers("scale").empty()) {
    sizes = to_dims(node.integers("scale"));
    require_count(sizes.size(), 2, "sizes");
  }
  return x.narrow(2, border[1], sizes[0]).narrow(3, border[0], sizes[1]);
}

constexpr OpEntry slicing_table[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", concatenate},
    {"Crop", crop_image},
    {"DynamicSlice", slice},
    {"Pad", pad},
    {"Slice", slice},
    {"Split", split},
    {"Trilu", triangle},
    {"Trilu", triangle, microsoft_domain},
};

}  // namespace

const OpTable slicing_ops = slicing_table;

}  // namespace offramp::onnx
