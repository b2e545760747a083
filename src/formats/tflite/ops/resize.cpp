// Ops that change the height and the width of an image.

#include "ir/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "formats/tflite/ops/table.hpp"

namespace offramp::tflite {
namespace {

using ir::CoordinateMode;

/// Beyond any real image. It bounds the tables that are made at load.
constexpr std::int64_t largest_tabulated_side = 1 << 16;

ir::Resize resize_to(Node& node, Wire x, ir::ResizeMode mode, CoordinateMode half_pixel) {
  const Dims sizes = node.dims(1);
  require_count(sizes.size(), 2, "sizes");
  const CoordinateMode coordinates = node.flag("align_corners") ? CoordinateMode::AlignCorners
                                     : node.flag("half_pixel_centers") ? half_pixel
                                                                       : CoordinateMode::Asymmetric;
  return {mode, {x.size(0), x.size(1), sizes[0], sizes[1]}, std::vector<double>(4, 0), coordinates};
}

Outputs resize_bilinear(Node& node) {
  if (node.flag("align_corners") && node.flag("half_pixel_centers")) {
    fail<ModelError>("align_corners and half_pixel_centers exclude each other");
  }
  const Wire x = node.image(0);
  return Outputs::image(
      x.apply(resize_to(node, x, ir::ResizeMode::Linear, CoordinateMode::HalfPixel)));
}

/// The pixels that LiteRT's kernel takes along one axis. It computes in float32, so that where a
/// position falls right between two pixels, it may take the other one than exact arithmetic does.
Ints nearest_pixels(const Node& node, std::int64_t input, std::int64_t output) {
  const bool aligns = node.flag("align_corners");
  const std::int64_t less = aligns && output > 1 ? 1 : 0;
  const float scale = static_cast<float>(input - less) / static_cast<float>(output - less);
  const float offset = node.flag("half_pixel_centers") ? 0.5F : 0;
  Ints pixels;
  for (std::int64_t i = 0; i < output; ++i) {
    const float position = (static_cast<float>(i) + offset) * scale;
    const float pixel = aligns ? std::round(position) : std::floor(position);
    pixels.push_back(std::min(static_cast<std::int64_t>(pixel), input - 1));
  }
  return pixels;
}

Outputs resize_nearest(Node& node) {
  Wire x = node.image(0);
  ir::Resize op =
      resize_to(node, x, ir::ResizeMode::Nearest, CoordinateMode::TfHalfPixelForNearest);
  op.rounding = node.flag("align_corners") ? ir::NearestRounding::RoundPreferCeil
                                           : ir::NearestRounding::Floor;
  const auto is_tabulated = [](const Dim& size) {
    return size.is_constant() && size.value() > 0 && size.value() <= largest_tabulated_side;
  };
  for (const int axis : {2, 3}) {
    if (is_tabulated(x.size(axis)) && is_tabulated(op.sizes[axis])) {
      const std::int64_t input = x.size(axis).value();
      const std::int64_t output = op.sizes[axis].value();
      const Ints pixels = nearest_pixels(node, input, output);
      if (pixels != op.taps(axis, input, output).indices) {
        x = x.gather(axis, node.wire(Tensor::of({output}, pixels)));
      }
    } else if (node.flag("align_corners") && node.flag("half_pixel_centers")) {
      throw ir::NotYetKnown{ir::Detail::Sizes};
    }
  }
  return Outputs::image(x.shape() == op.sizes ? x : x.apply(op));
}

Outputs depth_to_space(Node& node) {
  const Wire x = reordered(node.stored(0), Node::channels_first(4));
  return Outputs::image(formats::depth_to_space(x, node.integer("block_size"), true));
}

Outputs space_to_depth(Node& node) {
  const Wire x = reordered(node.stored(0), Node::channels_first(4));
  return Outputs::image(formats::space_to_depth(x, node.integer("block_size"), true));
}

constexpr OpEntry resize_table[] = {
    {"DEPTH_TO_SPACE", depth_to_space},
    {"RESIZE_BILINEAR", resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", resize_nearest},
    {"SPACE_TO_DEPTH", space_to_depth},
};

}  // namespace

const OpTable resize_ops = resize_table;

}  // namespace offramp::tflite
