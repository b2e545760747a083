#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

enum class ResizeMode : std::uint8_t { Nearest, Linear, Cubic };
enum class NearestRounding : std::uint8_t { RoundPreferFloor, RoundPreferCeil, Floor, Ceil };
enum class CoordinateMode : std::uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixelForNearest,
  TfCropAndResize,
};

/// How one axis is resampled: output `o` is the sum over `t < width` of
/// `weights[o * width + t] * input[indices[o * width + t]]`. Indices are always in range.
struct ResizeTaps {
  std::int64_t width = 1;
  std::vector<std::int64_t> indices;
  std::vector<double> weights;
  /// Outputs that take the extrapolation value instead; only TfCropAndResize has any.
  std::vector<bool> outside;
};

/// As ONNX's Resize, with one entry per axis in `sizes` and `scales`. Its only input is the data.
struct Resize {
  static constexpr std::string_view name = "Resize";
  static constexpr Traits traits = {.keeps_range = true};
  ResizeMode mode;
  Dims sizes;
  /// Zero means output size over input size.
  std::vector<double> scales;
  CoordinateMode coordinates = CoordinateMode::HalfPixel;
  NearestRounding rounding = NearestRounding::RoundPreferFloor;
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
  /// For TfCropAndResize: all starts, then all ends.
  std::vector<double> region = {};
  double extrapolation = 0;

  /// Every device resamples from these tables, so all agree on ties. An axis that is left alone
  /// gives the identity, with width 1.
  ResizeTaps taps(int axis, std::int64_t input_size, std::int64_t output_size) const;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
