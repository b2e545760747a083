#include "toolkits/graph_builder/site.hpp"

#include "support/fail.hpp"

namespace offramp::graph_builder {
namespace {

using ir::CoordinateMode;
using ir::NearestRounding;

/// Vendors find the nearest pixel in float32, which is exact only for these factors.
bool is_power_of_two_times(const Dim& output, const Dim& input) {
  for (int factor = 1; factor <= 64; factor *= 2) {
    if (output == input * factor) {
      return true;
    }
  }
  return false;
}

}  // namespace

void Site::require(bool condition, std::string_view reason) {
  if (!condition) {
    fail<UnsupportedError>("{}", reason);
  }
}

void Site::refuse_kind(std::string_view kind) const {
  fail<UnsupportedError>("it has no {} of the kind {}", op().name(), kind);
}

void Site::require_constants_from(int i) const {
  for (; i < std::ssize(node.inputs); ++i) {
    require(!has_input(i) || graph.constant(node.input(i)) != nullptr,
            "it needs constants for weights and parameters");
  }
}

void Site::require_planar(const ir::Window& window, bool is_pool) const {
  require(window.rank() == 2, "its windows have one or two dimensions");
  for (int axis = 0; is_pool && axis < 2; ++axis) {
    require(window.dilations[axis] == 1, "its pools have no dilation");
    require(max(window.pads_before[axis], window.pads_after[axis]).constant() < window.kernel[axis],
            "its pools take less padding than their size");
  }
}

double constant_fill(const Site& site, const ir::Pad& op) {
  Site::require(op.mode == ir::PadMode::Constant, "it pads only with a constant");
  site.require_constants_from(1);
  return site.has_input(1) ? *scalar_constant(site.graph, site.node.input(1)) : 0;
}

PlainResize plain_resize(const Site& site, const ir::Resize& op) {
  const Dims& input = site.type().shape;
  Site::require(site.rank() == 4, "it resizes only images");
  const bool is_nearest = op.mode == ir::ResizeMode::Nearest;
  for (int axis = 0; axis < 4; ++axis) {
    const bool doubles = is_power_of_two_times(op.sizes[axis], input[axis]);
    const bool has_whole_scale =
        op.scales[axis] == static_cast<double>(static_cast<int>(op.scales[axis]));
    Site::require(axis >= 2 || op.sizes[axis] == input[axis], "it resizes only heights and widths");
    Site::require(has_whole_scale && (doubles || !is_nearest),
                  "it would sample other pixels at this scale");
  }
  const bool is_centred = op.coordinates == CoordinateMode::HalfPixel;
  const bool is_asymmetric = op.coordinates == CoordinateMode::Asymmetric;
  const bool is_aligned = op.coordinates == CoordinateMode::AlignCorners;
  if (is_nearest) {
    // Both repeat each pixel.
    Site::require((is_asymmetric && op.rounding == NearestRounding::Floor) ||
                      (is_centred && op.rounding <= NearestRounding::RoundPreferCeil),
                  "it would sample other pixels with this rounding");
    return {true};
  }
  Site::require(op.mode == ir::ResizeMode::Linear && !op.antialias &&
                    (is_centred || is_asymmetric || is_aligned),
                "it has only plain bilinear interpolation");
  return {false, is_aligned, is_centred};
}

}  // namespace offramp::graph_builder
