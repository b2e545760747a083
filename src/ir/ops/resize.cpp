#include "ir/ops/resize.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/gather.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// The mapping from output to input coordinates along one axis.
struct AxisMap {
  const Resize& op;
  int axis;
  double input;
  double output;

  double scale() const { return op.scales[axis] == 0 ? output / input : op.scales[axis]; }

  /// A ratio of sizes is applied without rounding it first, so that ties stay exact. A given scale
  /// is a float32 that stands for a value such as 0.6, which a float32 quotient recovers.
  double unscale(double position) const {
    if (op.scales[axis] == 0) {
      return position * input / output;
    }
    const double exact = position / op.scales[axis];
    return op.mode == ResizeMode::Nearest && exact < 0x1p22 ? static_cast<float>(exact) : exact;
  }

  double cropped(double position) const {
    const double start = op.region[axis];
    const double end = op.region[axis + op.sizes.size()];
    return output > 1
               ? (start * (input - 1)) + (position * (end - start) * (input - 1) / (output - 1))
               : 0.5 * (start + end) * (input - 1);
  }

  double source(double position) const {
    const double half_pixel = unscale(position + 0.5) - 0.5;
    switch (op.coordinates) {
      case CoordinateMode::HalfPixel: return half_pixel;
      case CoordinateMode::HalfPixelSymmetric: return half_pixel + ((input - unscale(output)) / 2);
      case CoordinateMode::PytorchHalfPixel: return output > 1 ? half_pixel : 0;
      case CoordinateMode::AlignCorners:
        return output > 1 ? position * (input - 1) / (output - 1) : 0;
      case CoordinateMode::Asymmetric: return unscale(position);
      case CoordinateMode::TfHalfPixelForNearest: return unscale(position + 0.5);
      case CoordinateMode::TfCropAndResize: break;
    }
    return cropped(position);
  }

  bool is_identity() const {
    const bool whole = op.coordinates != CoordinateMode::TfCropAndResize ||
                       (op.region[axis] == 0 && op.region[axis + op.sizes.size()] == 1);
    return input == output && whole && (op.scales[axis] == 0 || op.scales[axis] == 1);
  }
};

double round_nearest(NearestRounding rounding, double x) {
  switch (rounding) {
    case NearestRounding::RoundPreferFloor: return std::ceil(x - 0.5);
    case NearestRounding::RoundPreferCeil: return std::floor(x + 0.5);
    case NearestRounding::Floor: return std::floor(x);
    case NearestRounding::Ceil: break;
  }
  return std::ceil(x);
}

double filter(const Resize& op, double distance) {
  const double x = std::abs(distance);
  const double a = op.cubic_coefficient;
  if (op.mode == ResizeMode::Linear) {
    return std::max(1 - x, 0.0);
  }
  if (x <= 1) {
    return ((((a + 2) * x) - (a + 3)) * x * x) + 1;
  }
  return x < 2 ? a * (((((x - 5) * x) + 8) * x) - 4) : 0;
}

std::int64_t clamp_index(double position, double size) {
  return position > 0 ? static_cast<std::int64_t>(std::min(position, size - 1)) : 0;
}

/// Appends the taps of the output whose source coordinate is `center`.
void add_filter_taps(const AxisMap& map, double center, double stretch, ResizeTaps& taps) {
  const std::int64_t reach = taps.width / 2;
  const double first = std::floor(center) + 1 - static_cast<double>(reach);
  double total = 0;
  for (std::int64_t t = 0; t < taps.width; ++t) {
    const double position = first + static_cast<double>(t);
    const bool excluded = map.op.exclude_outside && (position < 0 || position >= map.input);
    taps.indices.push_back(clamp_index(position, map.input));
    taps.weights.push_back(excluded ? 0 : filter(map.op, (position - center) / stretch));
    total += taps.weights.back();
  }
  if ((map.op.antialias || map.op.exclude_outside) && total != 0) {
    std::for_each(taps.weights.end() - taps.width, taps.weights.end(),
                  [&](double& weight) { weight /= total; });
  }
}

Tensor interpolate_axis(const Tensor& x, int axis, const ResizeTaps& taps, const Shape& shape) {
  const std::span<const double> values = x.data<double>();
  const std::int64_t inner = size_from(shape, axis + 1);
  Tensor result(DType::Float64, shape);
  double* sums = result.data<double>().data();
  for (std::int64_t row = 0; row < result.size() / inner; ++row, sums += inner) {
    const std::int64_t block = row / shape[axis] * x.shape()[axis];
    for (std::int64_t t = 0; t < taps.width; ++t) {
      const std::int64_t tap = (row % shape[axis] * taps.width) + t;
      const double* source = values.data() + ((block + taps.indices[tap]) * inner);
      for (std::int64_t i = 0; taps.weights[tap] != 0 && i < inner; ++i) {
        sums[i] += taps.weights[tap] * source[i];
      }
    }
  }
  return result;
}

void extrapolate(const Tensor& output, int axis, const ResizeTaps& taps, double value) {
  for (std::int64_t o = 0; o < std::ssize(taps.outside); ++o) {
    if (taps.outside[o]) {
      const Tensor slice = narrowed_view(output, axis, o, 1);
      const Tensor fill = from_doubles(output.dtype(), {}, {&value, 1});
      copy_elements(broadcast_view(fill, slice.shape()), slice);
    }
  }
}

Tensor narrow_to(DType dtype, const Tensor& wide) {
  if (is_integer(dtype)) {
    const double levels = std::ldexp(1, bit_width(dtype));
    const double low = is_signed_integer(dtype) ? -levels / 2 : 0;
    for (double& value : wide.data<double>()) {
      value = std::clamp(std::nearbyint(value), low, low + levels - 1);
    }
  }
  return cast(wide, dtype);
}

}  // namespace

ResizeTaps Resize::taps(int axis, std::int64_t input_size, std::int64_t output_size) const {
  const AxisMap map{*this, axis, static_cast<double>(input_size), static_cast<double>(output_size)};
  ResizeTaps result;
  result.outside.assign(output_size, false);
  if (map.is_identity() || output_size == 0) {
    result.indices.resize(output_size);
    std::iota(result.indices.begin(), result.indices.end(), 0);
    result.weights.assign(output_size, 1);
    return result;
  }
  const double stretch = antialias ? std::max(std::min(1 / map.scale(), 2 * map.input), 1.0) : 1;
  if (mode != ResizeMode::Nearest) {
    const double radius = (mode == ResizeMode::Cubic ? 2 : 1) * stretch;
    result.width = 2 * static_cast<std::int64_t>(std::ceil(radius));
  }
  for (std::int64_t o = 0; o < output_size; ++o) {
    const double center = map.source(static_cast<double>(o));
    result.outside[o] =
        coordinates == CoordinateMode::TfCropAndResize && (center < 0 || center > map.input - 1);
    if (mode == ResizeMode::Nearest) {
      result.indices.push_back(clamp_index(round_nearest(rounding, center), map.input));
      result.weights.push_back(1);
    } else {
      add_filter_taps(map, center, stretch, result);
    }
  }
  return result;
}

void Resize::fields(Fields& fields) const {
  fields("mode", mode)("sizes", sizes)("scales", scales)("coordinates", coordinates);
  fields("rounding", rounding)("cubic_coefficient", cubic_coefficient);
  fields("exclude_outside", exclude_outside)("antialias", antialias);
  fields("region", region)("extrapolation", extrapolation);
}

Types Resize::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  if (mode != ResizeMode::Nearest) {
    require_number(x, "the input");
  }
  require_count(sizes.size(), x.rank(), "sizes");
  require_count(scales.size(), x.rank(), "scales");
  if (coordinates == CoordinateMode::TfCropAndResize) {
    require_count(region.size(), 2 * sizes.size(), "bounds in the region of interest");
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::isfinite(scales[axis]) || scales[axis] < 0) {
      fail<ModelError>("expected positive scales, found {}", bracketed(scales));
    }
    if (sizes[axis] != x.shape[axis]) {
      inference.require_at_least(sizes[axis], 0, "a size of the result");
      inference.require_at_least(x.shape[axis], min(sizes[axis], 1), "the size of a resized axis");
    }
  }
  return {{x.dtype, sizes}};
}

void Resize::evaluate(Evaluation& evaluation) const {
  const Tensor& input = strided_input(evaluation, 0);
  const Shape target = evaluation.output_shape();
  if (element_count(target) == 0) {
    evaluation.allocate_output();
    return;
  }
  const bool nearest = mode == ResizeMode::Nearest;
  Tensor x = nearest ? input : cast(input, DType::Float64).clone();
  std::vector<ResizeTaps> tables;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const ResizeTaps& table = tables.emplace_back(taps(axis, input.shape()[axis], target[axis]));
    Shape shape = x.shape();
    shape[axis] = target[axis];
    if (nearest) {
      x = ir::evaluate(Gather{axis}, {x, Tensor::of({target[axis]}, table.indices)})[0].tensor();
    } else if (table.width > 1) {
      x = interpolate_axis(x, axis, table, shape);
    }
  }
  for (int axis = 0; axis < input.rank(); ++axis) {
    extrapolate(x, axis, tables[axis], extrapolation);
  }
  evaluation.set_output(0, nearest ? x : narrow_to(input.dtype(), x));
}

}  // namespace offramp::ir
