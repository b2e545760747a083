#include "ir/preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "ir/builder.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/views.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::ir {
namespace {

constexpr int least_rank = 3;
constexpr int image_rank = 4;
constexpr std::int64_t most_colours = 4;

/// Where a model keeps the axes of its images. The width follows the height.
struct ImageAxes {
  int channels;
  int height;
};

/// Models from TensorFlow take [N, H, W, C]. Only a shape that is no image otherwise is read so.
ImageAxes image_axes(const Dims& shape) {
  const bool is_last = shape.size() == image_rank && (shape[3] == 1 || shape[3] == 3) &&
                       shape[1].constant().value_or(most_colours + 1) > most_colours;
  return is_last ? ImageAxes{3, 1} : ImageAxes{1, 2};
}

/// The model's axes, in the order in which the images have them.
AxisOrder order_of_images(const Dims& shape, const Preprocessing& steps) {
  const int rank = static_cast<int>(shape.size());
  if (steps.channels_last == (image_axes(shape).channels != 1)) {
    return row_major(rank);
  }
  return steps.channels_last ? channels_last(rank) : inverse(channels_last(rank));
}

void check_numbers(const Type& type, std::string_view what, const std::vector<double>& numbers) {
  const Dim& channels = type.shape[image_axes(type.shape).channels];
  if (numbers.size() > 1 && channels.is_constant() && channels != std::ssize(numbers)) {
    fail<InputError>("the {} has {} numbers, but the model takes {}, with {} channels", what,
                     numbers.size(), type, channels);
  }
  if (!std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); })) {
    fail<InputError>("the {} must be finite, but is {}", what, bracketed(numbers));
  }
}

void check(const Type& type, const Preprocessing& steps) {
  if (!type.is_shaped_tensor() || type.rank() < least_rank || !is_float(type.dtype)) {
    fail<InputError>("expected a float input such as [N, C, H, W], found {}", type);
  }
  if (!is_plain(steps.dtype) || !(is_float(steps.dtype) || is_integer(steps.dtype))) {
    fail<InputError>("expected images of integers or floats, found {}", steps.dtype);
  }
  const ImageAxes axes = image_axes(type.shape);
  const Dim& channels = type.shape[axes.channels];
  if (steps.swap_channels && channels.is_constant() && channels != 3) {
    fail<InputError>("swapping channels needs 3 of them, but the model takes {}", type);
  }
  check_numbers(type, "mean", steps.mean);
  check_numbers(type, "std", steps.std);
  check_numbers(type, "scale", steps.scale);
  check_numbers(type, "pad", {steps.pad});
  if (std::ranges::count(steps.std, 0) > 0) {
    fail<InputError>("the std must not be zero, but is {}", bracketed(steps.std));
  }
  if (steps.resize == Resizing::None) {
    return;
  }
  if (type.rank() != image_rank) {
    fail<InputError>("resizing needs an input such as [N, C, H, W], but the model takes {}", type);
  }
  for (const int axis : {axes.height, axes.height + 1}) {
    if (type.shape[axis].constant().value_or(0) < 1) {
      fail<InputError>("resizing needs a size, but the model takes {}; pin its shape", type);
    }
  }
}

/// The length along one axis of the largest rectangle in `outer` with the proportions of `inner`.
Dim fitted_length(const Dims& inner, const Dims& outer, int axis, int other) {
  const Dim rounded = floor_div((2 * inner[axis] * outer[other]) + inner[other], 2 * inner[other]);
  return max(min(rounded, outer[axis]), 1);
}

/// `x` has the model's order of axes, and is brought to the height and width of `target`.
ValueId fit_images(Builder& builder, ValueId x, const Dims& target, const Preprocessing& steps) {
  const int height = image_axes(target).height;
  const Dims given = builder.shape(x);
  Dims scaled = target;
  Pad border{PadMode::Constant, Dims(image_rank, 0), Dims(image_rank, 0)};
  for (const auto& [axis, other] : {std::pair(height, height + 1), std::pair(height + 1, height)}) {
    builder.require_at_least(given[axis], 1, axis == height ? "the height" : "the width");
    if (steps.resize == Resizing::Crop) {
      const Dim length = fitted_length(target, given, axis, other);
      x = builder.narrow(x, axis, floor_div(given[axis] - length, 2), length);
    } else if (steps.resize == Resizing::Letterbox) {
      scaled[axis] = fitted_length(given, target, axis, other);
      border.before[axis] = floor_div(target[axis] - scaled[axis], 2);
      border.after[axis] = target[axis] - scaled[axis] - border.before[axis];
    }
  }
  x = builder.add(Resize{.mode = ResizeMode::Linear,
                         .sizes = scaled,
                         .scales = std::vector<double>(image_rank, 0),
                         .exclude_outside = steps.antialias,
                         .antialias = steps.antialias},
                  {x});
  // Image libraries round too, and models were trained on what they gave.
  x = is_integer(steps.dtype) ? builder.unary(UnaryKind::Round, x) : x;
  if (steps.resize != Resizing::Letterbox) {
    return x;
  }
  return builder.add(std::move(border), {x, builder.scalar(steps.pad, builder.dtype(x))});
}

ValueId reverse_channels(Builder& builder, ValueId x, int axis) {
  const int rank = builder.rank(x);
  Slice slice{Dims(rank, 0), std::vector<std::int64_t>(rank, 1), builder.shape(x)};
  builder.require_equal(slice.sizes[axis], 3, "the number of channels");
  slice.starts[axis] = 2;
  slice.steps[axis] = -1;
  return builder.add(std::move(slice), {x});
}

ValueId per_channel(Builder& builder, BinaryKind kind, ValueId x, int axis,
                    const std::vector<double>& numbers) {
  if (numbers.empty()) {
    return x;
  }
  Shape shape(builder.rank(x), 1);
  shape[axis] = std::ssize(numbers);
  if (shape[axis] > 1) {
    builder.require_equal(builder.shape(x)[axis], shape[axis], "the number of channels");
  }
  return builder.binary(kind, x, builder.constant(from_doubles(builder.dtype(x), shape, numbers)));
}

bool agrees(const Shape& shape, const Dims& declared) {
  return declared.empty() ||
         std::ranges::equal(shape, declared, [](std::int64_t size, const Dim& fixed) {
           return fixed.constant().value_or(size) == size;
         });
}

}  // namespace

ValueId add_preprocessed_input(Graph& graph, const std::string& name, const Type& type,
                               const Preprocessing& steps) {
  try {
    check(type, steps);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("the preprocessing of '{}'", name));
  }
  const auto [channels, height] = image_axes(type.shape);
  const bool resizes = steps.resize != Resizing::None;
  Dims given = type.shape;
  if (resizes) {
    given[height] = Dim::size_symbol(name + "_height");
    given[height + 1] = Dim::size_symbol(name + "_width");
  }
  const AxisOrder order = order_of_images(type.shape, steps);
  Builder builder(graph, Sources{{name, "Preprocess"}});
  ValueId x = graph.add_input(name, {steps.dtype, permuted(given, order)});
  x = builder.transpose(builder.cast(x, type.dtype), inverse(order));
  x = resizes ? fit_images(builder, x, type.shape, steps) : x;
  x = steps.swap_channels ? reverse_channels(builder, x, channels) : x;
  x = per_channel(builder, BinaryKind::Sub, x, channels, steps.mean);
  x = per_channel(builder, BinaryKind::Div, x, channels, steps.std);
  return per_channel(builder, BinaryKind::Mul, x, channels, steps.scale);
}

Shape in_model_order(const Shape& given, const Dims& declared, const Preprocessing& steps) {
  const bool has_rank = declared.size() == given.size();
  if (given.size() < least_rank || (!has_rank && !declared.empty())) {
    return given;
  }
  const Dims model = has_rank ? declared : Dims(given.size(), Dim::unknown());
  const Shape turned = permuted(given, inverse(order_of_images(model, steps)));
  if (!agrees(turned, declared)) {
    return given;
  }
  // A model that leaves even its channels open fits both ways.
  const int channels = image_axes(model).channels;
  const bool only_given_is_image = given.size() == image_rank && given[channels] <= most_colours &&
                                   turned[channels] > most_colours;
  return only_given_is_image && agrees(given, declared) ? given : turned;
}

}  // namespace offramp::ir
