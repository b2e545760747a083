// Ops that sample images at computed positions, and those of object detectors.

#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/ops/window.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/sampling.hpp"

namespace offramp::onnx {
namespace {

using ir::Outside;
using ir::ResizeMode;

Outputs grid_sample(Node& node) {
  using enum ResizeMode;
  using enum Outside;
  const ir::GridSample op{
      node.choice<ResizeMode>("mode", {{"linear", Linear},
                                       {"bilinear", Linear},
                                       {"nearest", Nearest},
                                       {"cubic", Cubic},
                                       {"bicubic", Cubic}}),
      node.choice<Outside>("padding_mode",
                           {{"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}}),
      node.flag("align_corners")};
  return node.input(0).apply(op, {node.input(1).widened()});
}

Outputs affine_grid(Node& node) {
  const Wire theta = node.input(0).of_rank(3);
  const Dims size = dims_of(node.input(1));
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank != 2 && rank != 3) {
    fail<ModelError>("expected 4 or 5 sizes, found {}", size.size());
  }
  const Dims image(size.begin() + 2, size.end());
  const Dims column = joined(image, {1});
  Wires coordinates = {theta.widened().scalar(1).broadcast(column)};
  for (int axis = 0; axis < rank; ++axis) {
    const Wire doubled = theta.iota(image[axis]).cast(coordinates.back().dtype()) * 2;
    const Wire shifted = node.flag("align_corners")
                             ? doubled / doubled.scalar_of(max(image[axis] - 1, 1))
                             : (doubled + 1) / doubled.scalar_of(image[axis]);
    coordinates.insert(coordinates.begin(), (shifted + -1).along(axis, rank + 1).broadcast(column));
  }
  const Wire points = concat(coordinates, -1).reshape({product(image), rank + 1});
  return matmul(points, theta.widened().transposed())
      .reshape(joined(joined({size[0]}, image), {rank}))
      .cast(theta.dtype());
}

/// Where each tap of each window would lie along one axis without offsets: [kernel..., output...].
Wire regular_positions(Wire like, const ir::Window& window, const Dims& output, int axis) {
  const int rank = 2 * window.rank();
  const Wire taps = like.iota(window.kernel[axis]).along(axis, rank);
  const Wire starts = like.iota(output[axis]).along(window.rank() + axis, rank);
  const Wire all = (taps * taps.scalar_of(window.dilations[axis])) +
                   (starts * taps.scalar_of(window.strides[axis])) -
                   taps.scalar_of(window.pads_before[axis]);
  return all.cast(like.dtype()).broadcast(joined(to_dims(window.kernel), output));
}

Outputs deform_conv(Node& node) {
  const Wire x = node.input(0);
  const Wire weights = node.input(1);
  const ir::Window window = window_over(node, x, kernel_of(node, weights));
  const Dims output = node.input(2).of_rank(x.rank()).sizes_from(2);
  const Dim taps = product(to_dims(window.kernel));
  const Dim places = product(output);
  const Dim offset_groups = node.integer("offset_group", 1);
  const Dim images = x.size(0) * offset_groups;
  const Wire offsets = node.input(2).widened().reshape({images, taps, window.rank(), places});
  Wires positions;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Wire regular = regular_positions(offsets, window, output, axis).reshape({taps, places});
    positions.push_back((offsets.at(2, axis) + regular).reshape({images, taps * places}));
  }
  const Wire grouped =
      x.reshape(joined({images, floor_div(x.size(1), offset_groups)}, x.sizes_from(2)));
  Wire columns = ir::GridSample{ResizeMode::Linear, Outside::Zeros}.sample(grouped, positions);
  if (node.has_input(4)) {
    columns = columns * node.input(4).reshape({images, 1, taps * places});
  }
  const Dim groups = node.integer("group", 1);
  const Dim depth = weights.size(1) * taps;
  const Wire y = matmul(weights.reshape({groups, floor_div(weights.size(0), groups), depth}),
                        columns.reshape({x.size(0), groups, depth, places}))
                     .reshape(joined({x.size(0), weights.size(0)}, output));
  return node.has_input(3) ? y + node.input(3).along(1, y.rank()) : y;
}

Outputs non_max_suppression(Node& node) {
  const auto limit = [&](int i, DType dtype) {
    return node.has_input(i) ? node.input(i) : node.wire(node.scalar(0, dtype));
  };
  return node.input(0).apply(
      ir::NonMaxSuppression{node.flag("center_point_box")},
      {node.input(1), limit(2, DType::Int64), limit(3, DType::Float32), node.optional_input(4)});
}

Outputs roi_align(Node& node) {
  using enum ir::RoiMode;
  constexpr Name coordinates = "coordinate_transformation_mode";
  const bool half_pixel =
      (node.opset() >= 16 || node.has(coordinates)) &&
      node.choice<bool>(coordinates, {{"half_pixel", true}, {"output_half_pixel", false}});
  const ir::RoiPool op{node.choice<ir::RoiMode>("mode", {{"avg", AlignAverage}, {"max", AlignMax}}),
                       node.integer("output_height", 1),
                       node.integer("output_width", 1),
                       node.real("spatial_scale", 1),
                       node.integer("sampling_ratio", 0),
                       half_pixel};
  return node.input(0).apply(op, {node.input(1), node.input(2)});
}

Outputs max_roi_pool(Node& node) {
  const Ints size = node.integers("pooled_shape");
  require_count(size.size(), 2, "pooled sizes");
  const Wire regions = node.input(1).of_rank(2);
  return node.input(0).apply(
      ir::RoiPool{ir::RoiMode::PoolMax, size[0], size[1], node.real("spatial_scale", 1)},
      {regions.narrow(1, 1, 4), regions.at(1, 0).cast(DType::Int64)});
}

constexpr OpEntry vision_table[] = {
    {"AffineGrid", affine_grid},
    {"DeformConv", in_float32<deform_conv>},
    {"GridSample", in_float32<grid_sample>},
    {"MaxRoiPool", max_roi_pool},
    {"NonMaxSuppression", non_max_suppression},
    {"RoiAlign", roi_align},
    {"GridSample", in_float32<grid_sample>, microsoft_domain},
};

}  // namespace

const OpTable vision_ops = vision_table;

}  // namespace offramp::onnx
