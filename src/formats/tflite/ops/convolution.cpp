// Convolutions and pools. Their images are channels-last, and those of the core ops channels-first.

#include <array>
#include <cstring>

#include "formats/tflite/ops/table.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"

namespace offramp::tflite {
namespace {

bool is_same_padding(const Node& node) {
  const std::int64_t padding = node.integer("padding");
  if (padding > 1) {
    fail<ModelError>("expected SAME or VALID padding, found number {}", padding);
  }
  return padding == 0;
}

/// An option that is given for the depth, the height and the width, as far as the kernel has them.
Shape per_axis(const Node& node, const Shape& kernel, const char* prefix, const char* suffix = "") {
  Shape values;
  for (const char axis : std::string_view("dhw").substr(3 - kernel.size())) {
    const std::string name = prefix + std::string(1, axis) + suffix;
    values.push_back(node.definition().options.contains(name) ? node.integer(name) : 1);
  }
  return values;
}

ir::Window unpadded_window(Shape kernel, Shape strides, Shape dilations) {
  const Dims none(kernel.size(), 0);
  ir::Window window{std::move(kernel), std::move(strides), std::move(dilations), none, none};
  window.check(window.rank());
  return window;
}

ir::Window stated_window(const Node& node, const Shape& kernel) {
  return unpadded_window(kernel, per_axis(node, kernel, "stride_"),
                         per_axis(node, kernel, "dilation_", "_factor"));
}

ir::Window window_over(const Node& node, Wire x, const Shape& kernel) {
  ir::Window window = stated_window(node, kernel);
  for (int axis = 0; is_same_padding(node) && axis < window.rank(); ++axis) {
    const Dim total = formats::same_padding(window, axis, x.size(axis + 2));
    window.pads_before[axis] = floor_div(total, 2);
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return window;
}

Shape kernel_of(Wire weights) {
  return transformed<Shape>(weights.sizes_from(2), Node::fixed);
}

/// `order` makes the weights [outputs, inputs of a group, kernel...]. That gives the groups.
Outputs convolve(Node& node, const AxisOrder& order) {
  const Wire x = node.image(0, static_cast<int>(order.size()));
  const Wire weights = node.weights(1, x, order);
  const Dim groups = floor_div(x.size(1), weights.size(1));
  const ir::Conv conv{window_over(node, x, kernel_of(weights)), groups.constant().value_or(1)};
  return Outputs::image(node.activated(x.apply(conv, {weights, node.bias(2, 0, 1, x)})));
}

Outputs conv_2d(Node& node) {
  return convolve(node, {0, 3, 1, 2});
}

Outputs depthwise_conv_2d(Node& node) {
  return convolve(node, {3, 0, 1, 2});
}

Outputs conv_3d(Node& node) {
  return convolve(node, {4, 3, 0, 1, 2});
}

/// The gradient of a convolution over an image of `sizes`, whose padding it shares.
ir::ConvTranspose transposed_to(ir::Window window, bool is_same, Wire x, const Dims& sizes) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim full = ((x.size(axis + 2) - 1) * window.strides[axis]) + window.extent(axis);
    window.pads_before[axis] =
        is_same ? floor_div(formats::same_padding(window, axis, sizes[axis]), 2) : 0;
    window.pads_after[axis] = full - window.pads_before[axis] - sizes[axis];
  }
  return {std::move(window)};
}

/// The inputs are the shape of the result, the weights, the data and the bias.
Outputs convolve_transposed(Node& node, const AxisOrder& order) {
  const Wire x = node.image(2, static_cast<int>(order.size()));
  const Wire weights = node.weights(1, x, order);
  const Dims shape = node.dims(0);
  require_count(shape.size(), order.size(), "sizes of the result");
  const ir::ConvTranspose op =
      transposed_to(stated_window(node, kernel_of(weights)), is_same_padding(node), x,
                    {shape.begin() + 1, shape.end() - 1});
  return Outputs::image(node.activated(x.apply(op, {weights, node.bias(3, 2, 1, x)})));
}

Outputs transpose_conv(Node& node) {
  return convolve_transposed(node, {3, 0, 1, 2});
}

Outputs conv_3d_transpose(Node& node) {
  return convolve_transposed(node, {4, 3, 0, 1, 2});
}

/// MediaPipe's op. Its options are three integers: the padding, and the strides across and down.
Outputs transpose_conv_with_bias(Node& node) {
  constexpr std::int32_t same = 1;
  std::array<std::int32_t, 3> options{};
  const std::string& bytes = node.definition().custom_options;
  if (bytes.size() < sizeof(options)) {
    fail<ModelError>("expected {} bytes of options, found {}", sizeof(options), bytes.size());
  }
  std::memcpy(options.data(), bytes.data(), sizeof(options));
  const Wire x = node.image(0);
  const Wire weights = node.weights(1, x, {3, 0, 1, 2});
  const ir::Window window = unpadded_window(kernel_of(weights), {options[2], options[1]}, {1, 1});
  const Shape& declared = node.output_tensor().shape;
  const bool is_as_declared = to_dims(node.input_tensor(0).shape) == node.stored(0).shape() &&
                              declared.size() == 4 && declared[1] > 0 && declared[2] > 0;
  Dims sizes;
  for (const int axis : {0, 1}) {
    const Dim steps = x.size(axis + 2) - 1;
    const std::int64_t stride = window.strides[axis];
    const Dim spare =
        max(window.kernel[axis] - 1 - (steps - (floor_div(steps, stride) * stride)), 0);
    const Dim size = (steps * stride) + window.kernel[axis] - (options[0] == same ? spare : 0);
    sizes.push_back(is_as_declared ? declared[axis + 1] : size);
  }
  return Outputs::image(x.apply(transposed_to(window, options[0] == same, x, sizes),
                                {weights, node.bias(2, 0, 1, x)}));
}

Wire pooled(const Node& node, Wire x, ir::PoolKind kind) {
  const Shape kernel = {node.integer("filter_height"), node.integer("filter_width")};
  const ir::Window window = window_over(node, x, kernel);
  if (to_dims(kernel) == x.sizes_from(2) && window.pads_after == Dims{0, 0}) {
    const bool is_max = kind == ir::PoolKind::Max;
    return x.apply(ir::Reduce{is_max ? ir::ReduceKind::Max : ir::ReduceKind::Mean, {2, 3}});
  }
  return x.apply(ir::Pool{kind, window});
}

template <ir::PoolKind kind>
Outputs pool_2d(Node& node) {
  return Outputs::image(node.activated(pooled(node, node.image(0), kind)));
}

Outputs l2_pool_2d(Node& node) {
  const Wire x = node.image(0);
  return Outputs::image(
      node.activated(pooled(node, x * x, ir::PoolKind::Average).apply(UnaryKind::Sqrt)));
}

Outputs local_response_normalization(Node& node) {
  const std::int64_t size = (2 * node.integer("radius")) + 1;
  // The op's factor is for the sum of the squares, and the formula's for their mean.
  return Outputs::image(formats::normalize_across_channels(
      node.image(0), size, node.real("alpha") * static_cast<double>(size), node.real("beta"),
      node.real("bias")));
}

constexpr OpEntry convolution_table[] = {
    {"AVERAGE_POOL_2D", pool_2d<ir::PoolKind::Average>},
    {"CONV_2D", conv_2d},
    {"CONV_3D", conv_3d},
    {"CONV_3D_TRANSPOSE", conv_3d_transpose},
    {"Convolution2DTransposeBias", transpose_conv_with_bias, true},
    {"DEPTHWISE_CONV_2D", depthwise_conv_2d},
    {"L2_POOL_2D", l2_pool_2d},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization},
    {"MAX_POOL_2D", pool_2d<ir::PoolKind::Max>},
    {"TRANSPOSE_CONV", transpose_conv},
};

}  // namespace

const OpTable convolution_ops = convolution_table;

}  // namespace offramp::tflite
