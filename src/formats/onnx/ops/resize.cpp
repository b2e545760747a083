#include "ir/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "formats/onnx/ops/table.hpp"

namespace offramp::onnx {
namespace {

using ir::CoordinateMode;
using ir::NearestRounding;
using ir::ResizeMode;

/// floor(size * scale), reading the float32 as the simplest fraction it stands for: 10 * 0.7f is 7.
Dim scaled_size(const Dim& size, double scale) {
  if (std::isnan(scale) || scale < 0x1p-30 || scale > 0x1p30) {
    fail<ModelError>("expected a positive scale of a reasonable size, found {}", scale);
  }
  // The convergents of the continued fraction.
  std::pair<double, double> fraction = {1, 0};
  std::pair<double, double> previous = {0, 1};
  for (double rest = scale;; rest = 1 / (rest - std::floor(rest))) {
    const double whole = std::floor(rest);
    previous = std::exchange(fraction, {(whole * fraction.first) + previous.first,
                                        (whole * fraction.second) + previous.second});
    if (static_cast<float>(fraction.first / fraction.second) == static_cast<float>(scale)) {
      return floor_div(size * static_cast<std::int64_t>(fraction.first),
                       static_cast<std::int64_t>(fraction.second));
    }
  }
}

ir::Resize unchanged(const Node& node, Wire x) {
  using enum ResizeMode;
  const auto mode = node.choice<ResizeMode>(
      "mode", {{"nearest", Nearest}, {"linear", Linear}, {"bilinear", Linear}, {"cubic", Cubic}});
  return {mode, x.shape(), Reals(x.rank(), 0)};
}

void set_scales(ir::Resize& op, const std::vector<int>& axes, const Reals& scales) {
  require_count(scales.size(), axes.size(), "scales");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    op.sizes[axes[i]] = scaled_size(op.sizes[axes[i]], scales[i]);
    op.scales[axes[i]] = scales[i];
  }
}

void set_sizes_keeping_ratio(ir::Resize& op, const std::vector<int>& axes, const Ints& sizes,
                             bool cover) {
  require_count(sizes.size(), axes.size(), "sizes");
  const auto input = [&](int axis) { return static_cast<double>(Node::fixed(op.sizes[axis])); };
  double scale = cover ? 0 : HUGE_VAL;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const double own = static_cast<double>(sizes[i]) / input(axes[i]);
    scale = cover ? std::max(scale, own) : std::min(scale, own);
  }
  for (const int axis : axes) {
    const double size = std::floor((scale * input(axis)) + 0.5);
    if (std::isnan(size) || size < 0 || size > 0x1p48) {
      fail<ModelError>("the sizes {} do not fit the input", bracketed(sizes));
    }
    op.sizes[axis] = static_cast<std::int64_t>(size);
    op.scales[axis] = scale;
  }
}

void set_sizes(Node& node, ir::Resize& op, const std::vector<int>& axes) {
  const auto cover = node.choice<std::optional<bool>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", false}, {"not_smaller", true}});
  if (cover) {
    set_sizes_keeping_ratio(op, axes, node.constant_ints(3), *cover);
    return;
  }
  const Dims sizes = dims_of(node.input(3));
  require_count(sizes.size(), axes.size(), "sizes");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    op.sizes[axes[i]] = sizes[i];
  }
}

void set_region(ir::Resize& op, const std::vector<int>& axes, const Reals& bounds) {
  require_count(bounds.size(), 2 * axes.size(), "bounds in the region of interest");
  const std::size_t rank = op.sizes.size();
  op.region.assign(rank, 0);
  op.region.resize(2 * rank, 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    op.region[axes[i]] = bounds[i];
    op.region[axes[i] + rank] = bounds[i + axes.size()];
  }
}

void read_sampling(const Node& node, ir::Resize& op) {
  using enum CoordinateMode;
  using enum NearestRounding;
  op.coordinates = node.choice<CoordinateMode>("coordinate_transformation_mode",
                                               {{"half_pixel", HalfPixel},
                                                {"half_pixel_symmetric", HalfPixelSymmetric},
                                                {"pytorch_half_pixel", PytorchHalfPixel},
                                                {"align_corners", AlignCorners},
                                                {"asymmetric", Asymmetric},
                                                {"tf_half_pixel_for_nn", TfHalfPixelForNearest},
                                                {"tf_crop_and_resize", TfCropAndResize}});
  op.rounding =
      node.choice<NearestRounding>("nearest_mode", {{"round_prefer_floor", RoundPreferFloor},
                                                    {"round_prefer_ceil", RoundPreferCeil},
                                                    {"floor", Floor},
                                                    {"ceil", Ceil}});
  op.cubic_coefficient = node.real("cubic_coeff_a", op.cubic_coefficient);
  op.exclude_outside = node.flag("exclude_outside");
  op.antialias = node.flag("antialias");
  op.extrapolation = node.real("extrapolation_value", 0);
}

/// Also Resize in opset 10.
Outputs upsample(Node& node) {
  const Wire x = node.input(0);
  Reals scales = node.has_input(1) ? node.constant_reals(1) : node.reals("scales");
  if (node.has("height_scale")) {
    scales = {1, 1, node.real("height_scale"), node.real("width_scale")};
  }
  const auto resample = [&](Wire input, const Reals& factors, NearestRounding rounding) {
    ir::Resize op = unchanged(node, input);
    set_scales(op, row_major(input.rank()), factors);
    op.coordinates = CoordinateMode::Asymmetric;
    op.rounding = rounding;
    return input.apply(op);
  };
  // The nearest pixel is found by rounding down on axes that grow, and up on those that shrink.
  Reals growing = scales;
  Reals shrinking = scales;
  std::ranges::replace_if(growing, [](double scale) { return scale < 1; }, 1);
  std::ranges::replace_if(shrinking, [](double scale) { return scale > 1; }, 1);
  const Wire shrunk = growing == scales ? x : resample(x, shrinking, NearestRounding::Ceil);
  return resample(shrunk, growing, NearestRounding::Floor);
}

Outputs resize(Node& node) {
  if (node.opset() < 11) {
    return upsample(node);
  }
  const Wire x = node.input(0);
  const std::vector<int> axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : row_major(x.rank());
  ir::Resize op = unchanged(node, x);
  read_sampling(node, op);
  // The region counts in one mode only, the policy only with sizes, and sizes replace scales.
  node.ignore({"keep_aspect_ratio_policy"});
  node.ignore_inputs({1, 2});
  if (node.has_input(3) && product(node.input(3).shape()) != 0) {
    set_sizes(node, op, axes);
  } else {
    set_scales(op, axes, node.constant_reals(2));
  }
  if (op.coordinates == CoordinateMode::TfCropAndResize) {
    set_region(op, axes, node.constant_reals(1));
  }
  return x.apply(op);
}

constexpr OpEntry resize_table[] = {
    {"Resize", resize},
    {"Upsample", upsample},
};

}  // namespace

const OpTable resize_ops = resize_table;

}  // namespace offramp::onnx
