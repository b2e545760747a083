#include "ir/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "formats/onnx/write/node_writer.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/reduce.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using ir::BinaryKind;
using ir::CoordinateMode;
using ir::ResizeMode;
using ir::ValueId;

struct Axis {
  int number;
  std::int64_t input;
  std::int64_t output;
};

/// The axes that change, if all their sizes are constants.
std::optional<std::vector<Axis>> fixed_axes(const NodeWriter& w, const ir::Resize& op) {
  const Dims input = w.shape();
  const Dims output = w.result_shape();
  std::vector<Axis> axes;
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    const bool is_cropped =
        !op.region.empty() && (op.region[axis] != 0 || op.region[axis + input.size()] != 1);
    if (input[axis] == output[axis] && !is_cropped &&
        (op.scales[axis] == 0 || op.scales[axis] == 1)) {
      continue;
    }
    if (!input[axis].is_constant() || !output[axis].is_constant()) {
      return std::nullopt;
    }
    axes.push_back({axis, input[axis].value(), output[axis].value()});
  }
  return axes;
}

ValueId apply_taps(ir::Builder& b, ValueId x, const ir::Resize& op, const Axis& axis) {
  const ir::ResizeTaps taps = op.taps(axis.number, axis.input, axis.output);
  const auto gather = [&](const Shape& shape) {
    return b.add(ir::Gather{axis.number}, {x, b.constant(Tensor::of(shape, taps.indices))});
  };
  if (taps.width == 1) {
    return gather({axis.output});
  }
  Dims result = b.shape(x);
  result[axis.number] = axis.output;
  Shape table = {axis.output, taps.width};
  const ValueId samples = gather(table);
  table.resize(b.rank(samples) - axis.number, 1);
  const ValueId weighted =
      b.binary(BinaryKind::Mul, samples, b.constant(from_doubles(b.dtype(x), table, taps.weights)));
  return b.reshape(b.add(ir::Reduce{ir::ReduceKind::Sum, {axis.number + 1}}, {weighted}), result);
}

ValueId extrapolate(ir::Builder& b, ValueId x, const ir::Resize& op, const Axis& axis) {
  Shape shape(b.rank(x) - axis.number, 1);
  shape[0] = axis.output;
  const std::vector<bool> outside = op.taps(axis.number, axis.input, axis.output).outside;
  return b.select(b.constant(Tensor::of(shape, outside)), b.scalar(op.extrapolation, b.dtype(x)),
                  x);
}

Name tabulated(const NodeWriter& w, const ir::Resize& op, const std::vector<Axis>& axes) {
  return w.spell_out([&](ir::Builder& b, const ir::ValueIds& inputs) {
    ValueId x = inputs[0];
    for (const Axis& axis : axes) {
      x = apply_taps(b, x, op, axis);
    }
    for (const Axis& axis : axes) {
      x = op.coordinates == CoordinateMode::TfCropAndResize ? extrapolate(b, x, op, axis) : x;
    }
    return x;
  });
}

/// Whether ONNX would derive the node's sizes from its scales, in float32 and in float64.
bool scales_give_sizes(const ir::Resize& op, const std::vector<Axis>& axes) {
  return std::ranges::all_of(axes, [&](const Axis& axis) {
    const auto scale = static_cast<float>(op.scales[axis.number]);
    return std::floor(static_cast<float>(axis.input) * scale) == axis.output &&
           std::floor(static_cast<double>(axis.input) * scale) == axis.output;
  });
}

/// Images enlarged with no ties to break and no filter to disagree on.
bool is_plainest(const NodeWriter& w, const ir::Resize& op, const std::vector<Axis>& axes) {
  const bool is_usual =
      op.coordinates == CoordinateMode::HalfPixel || op.coordinates == CoordinateMode::Asymmetric ||
      (op.coordinates == CoordinateMode::AlignCorners && op.mode == ResizeMode::Linear);
  return is_usual && op.mode != ResizeMode::Cubic && !op.antialias && w.shape().size() == 4 &&
         is_float(w.dtype()) && std::ranges::all_of(axes, [&](const Axis& axis) {
           const std::int64_t factor = axis.input == 0 ? 0 : axis.output / axis.input;
           const bool doubles = factor * axis.input == axis.output && (factor & (factor - 1)) == 0;
           const double scale = op.scales[axis.number];
           return axis.number >= 2 && factor > 0 &&
                  (scale == 0 || scale * axis.input == axis.output) &&
                  (doubles || op.mode == ResizeMode::Linear);
         });
}

Attributes sampling_attributes(const NodeWriter& w, const ir::Resize& op) {
  constexpr auto modes = std::to_array<Name>({"nearest", "linear", "cubic"});
  constexpr auto roundings =
      std::to_array<Name>({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  constexpr auto coordinates = std::to_array<Name>(
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  Attributes attributes = {text_attribute("mode", modes[static_cast<int>(op.mode)]),
                           text_attribute("coordinate_transformation_mode",
                                          coordinates[static_cast<int>(op.coordinates)]),
                           text_attribute("nearest_mode", roundings[static_cast<int>(op.rounding)]),
                           real_attribute("cubic_coeff_a", op.cubic_coefficient),
                           integer_attribute("exclude_outside", op.exclude_outside ? 1 : 0),
                           real_attribute("extrapolation_value", op.extrapolation)};
  if (op.coordinates == CoordinateMode::HalfPixelSymmetric) {
    w.require_opset(19);
  }
  if (op.antialias) {
    w.require_opset(18);
    attributes.push_back(integer_attribute("antialias", 1));
  }
  return attributes;
}

Results resize(const NodeWriter& w, const ir::Resize& op) {
  const bool has_scales = op.scales != std::vector<double>(op.scales.size(), 0);
  const std::optional<std::vector<Axis>> axes = fixed_axes(w, op);
  if (axes && (op.mode == ResizeMode::Nearest || is_float(w.dtype())) &&
      ((has_scales && !scales_give_sizes(op, *axes)) ||
       (w.out.session().options.tabulates_resize && !is_plainest(w, op, *axes)))) {
    return tabulated(w, op, *axes);
  }
  const auto list = [&](const std::vector<double>& values) {
    return values.empty()
               ? Name()
               : w.out.constant(from_doubles(DType::Float32, {std::ssize(values)}, values));
  };
  std::vector<double> scales = has_scales ? op.scales : std::vector<double>();
  for (std::size_t axis = 0; axis < scales.size(); ++axis) {
    if (scales[axis] == 0 && w.shape()[axis] != w.result_shape()[axis]) {
      fail<UnsupportedError>("ONNX cannot mix scales and sizes");
    }
    scales[axis] = scales[axis] == 0 ? 1 : scales[axis];
  }
  return w.apply_to_data(
      "Resize", movable,
      {list(op.region), list(scales), has_scales ? Name() : w.out.sizes(op.sizes)},
      sampling_attributes(w, op));
}

constexpr OpWriter resize_table[] = {writer_for<ir::Resize, resize>()};

}  // namespace

const OpWriters resize_writers = resize_table;

}  // namespace offramp::onnx
