// Ops that sample images at computed positions, and those of object detectors.

#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/ops/window.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/resize.hpp"

namespace offramp::onnx {
namespace {

using ir::ResizeMode;

enum class Outside : std::uint8_t { Zeros, Border, Reflection };

struct Sampling {
  ResizeMode mode;
  Outside outside;
  bool align_corners = false;
};

/// One of the pixels that each sample mixes.
struct Tap {
  Wire pixel;
  Wire weight;
  /// Absent if it always holds. Elsewhere `pixel` is only a stand-in, which may be NaN.
  Wire is_inside = {};
};

Wire reflect(Wire position, const Dim& size, bool align_corners) {
  const double low = align_corners ? 0 : -0.5;
  const Wire span = position.scalar_of(align_corners ? max(size - 1, 1) : size);
  const Wire phase = (position + -low).apply(BinaryKind::Mod, span * 2);
  return (span - (phase - span).apply(UnaryKind::Abs)) + low;
}

/// The bounds come out of a comparison, so that NaN becomes a valid pixel too.
Wire clamp_to_image(Wire position, const Dim& size) {
  const Wire zero = position.scalar(0);
  return where(zero < position, position.apply(BinaryKind::Min, zero.scalar_of(size - 1)), zero);
}

std::vector<Tap> interpolation_taps(Wire position, ResizeMode mode) {
  if (mode == ResizeMode::Nearest) {
    return {{position.apply(UnaryKind::Round), position.scalar(1)}};
  }
  const Wire base = position.apply(UnaryKind::Floor);
  const Wire ahead = position - base;
  const Wire behind = position.scalar(1) - ahead;
  if (mode == ResizeMode::Linear) {
    return {{base, behind}, {base + 1, ahead}};
  }
  constexpr double a = -0.75;
  const auto near = [](Wire x) { return (((x * (a + 2)) + -(a + 3)) * x * x) + 1; };
  return {{base + -1, ahead * behind * behind * a},
          {base, near(ahead)},
          {base + 1, near(behind)},
          {base + 2, behind * ahead * ahead * a}};
}

std::vector<Tap> axis_taps(Wire position, const Dim& size, const Sampling& how) {
  const auto bring_inside = [&](Wire place) {
    const bool reflected = how.outside == Outside::Reflection;
    return clamp_to_image(reflected ? reflect(place, size, how.align_corners) : place, size);
  };
  const bool moves_sample = how.outside != Outside::Zeros && how.mode != ResizeMode::Cubic;
  std::vector<Tap> taps =
      interpolation_taps(moves_sample ? bring_inside(position) : position, how.mode);
  for (Tap& tap : taps) {
    const Wire inside = bring_inside(tap.pixel);
    if (how.outside == Outside::Zeros) {
      tap.is_inside = equal(inside, tap.pixel);
    }
    tap.pixel = inside.cast(DType::Int64);
  }
  return taps;
}

/// Samples x [N, C, ...] at `positions`, one [N, P] for each spatial axis, giving [N, C, P].
Wire sample(Wire x, const Wires& positions, const Sampling& how) {
  constexpr std::size_t most_axes = 4;
  if (positions.empty() || positions.size() > most_axes) {
    fail<UnsupportedError>("only 1 to {} spatial axes can be sampled", most_axes);
  }
  std::vector<Tap> taps = axis_taps(positions[0], x.size(2), how);
  for (int axis = 1; axis < std::ssize(positions); ++axis) {
    std::vector<Tap> combined;
    for (const Tap& inner : axis_taps(positions[axis], x.size(axis + 2), how)) {
      for (const Tap& outer : taps) {
        combined.push_back({(outer.pixel * outer.pixel.scalar_of(x.size(axis + 2))) + inner.pixel,
                            outer.weight * inner.weight,
                            outer.is_inside ? outer.is_inside & inner.is_inside : Wire()});
      }
    }
    taps = std::move(combined);
  }
  const Wire pixels = x.reshape({x.size(0), x.size(1), product(x.sizes_from(2))}).transposed();
  Wire total;
  for (const Tap& tap : taps) {
    const Wire values = pixels.apply(ir::GatherNd{1}, {tap.pixel.unsqueeze(2)});
    const Wire term = values.cast(tap.weight.dtype()) * tap.weight.unsqueeze(-1);
    total = plus_optional(
        tap.is_inside ? where(tap.is_inside.unsqueeze(-1), term, term.scalar(0)) : term, total);
  }
  return total.transposed().cast(x.dtype());
}

Outputs grid_sample(Node& node) {
  using enum ResizeMode;
  using enum Outside;
  const Wire x = node.input(0);
  const Wire grid = node.input(1).of_rank(x.rank()).widened();
  const Sampling how{
      node.choice<ResizeMode>("mode", {{"linear", Linear},
                                       {"bilinear", Linear},
                                       {"nearest", Nearest},
                                       {"cubic", Cubic},
                                       {"bicubic", Cubic}}),
      node.choice<Outside>("padding_mode",
                           {{"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}}),
      node.flag("align_corners")};
  const Dims output = grid.sizes(1, grid.rank() - 1);
  const Wire points = grid.reshape({x.size(0), product(output), x.rank() - 2});
  Wires positions;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Wire unit = (points.at(2, x.rank() - 1 - axis) + 1) * 0.5;
    positions.push_back(how.align_corners ? unit * unit.scalar_of(x.size(axis) - 1)
                                          : (unit * unit.scalar_of(x.size(axis))) + -0.5);
  }
  return sample(x, positions, how).reshape(joined(x.sizes(0, 2), output));
}

Outputs affine_grid(Node& node) {
  const Wire theta = node.input(0).of_rank(3);
  const Dims size = node.dims(node.input(1));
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
  Wire columns = sample(grouped, positions, {ResizeMode::Linear, Outside::Zeros});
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
  require_length(size.size(), 2, "pooled sizes");
  const Wire regions = node.input(1).of_rank(2);
  return node.input(0).apply(
      ir::RoiPool{ir::RoiMode::PoolMax, size[0], size[1], node.real("spatial_scale", 1)},
      {regions.narrow(1, 1, 4), regions.at(1, 0).cast(DType::Int64)});
}

constexpr OpEntry vision_table[] = {
    {"AffineGrid", affine_grid},
    {"DeformConv", in_float32<deform_conv>},
    {"GridSample", grid_sample},
    {"MaxRoiPool", max_roi_pool},
    {"NonMaxSuppression", non_max_suppression},
    {"RoiAlign", roi_align},
    {"GridSample", grid_sample, microsoft_domain},
};

}  // namespace

OpTable vision_ops() {
  return vision_table;
}

}  // namespace offramp::onnx
