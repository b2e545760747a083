#pragma once

#include <array>
#include <cstdint>

#include "ir/op.hpp"

// Ops on the boxes of object detectors, as ONNX defines them.

namespace offramp::ir {

/// Inputs: boxes [B, N, 4], scores [B, C, N], and then with one element each the most boxes to keep
/// for each class, the overlap limit and optionally the score threshold.
/// Gives Int64 [count, 3]: the sample, the class and the box.
struct NonMaxSuppression {
  static constexpr std::string_view name = "NonMaxSuppression";
  /// Whether a box is a centre and a size, rather than two opposite corners.
  bool centered = false;

  void fields(Fields& fields) const { fields("centered", centered); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// NonMaxSuppression with a result whose size is known beforehand. Gives Int32 [B, C, slots]: one
/// more than the number of each box that is kept, the best first, and then zeros.
struct KeptBoxes {
  static constexpr std::string_view name = "KeptBoxes";
  NonMaxSuppression plain;
  Dim slots;

  void fields(Fields& fields) const { fields("centered", plain.centered)("slots", slots); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

enum class RoiMode : std::uint8_t {
  AlignAverage,
  AlignMax,
  /// The maximum over whole pixels, without interpolation.
  PoolMax,
};

/// A pixel along one axis, and its share in a sample.
struct RoiTap {
  std::int64_t pixel;
  double weight;
};

/// The evenly spaced samples of one bin along one axis of `size` pixels.
struct RoiSamples {
  std::array<RoiTap, 2> taps(std::int64_t i) const;

  double origin;
  double extent;
  std::int64_t count;
  std::int64_t size;
};

/// Inputs: x [N, C, H, W], regions [R, 4] as (x1, y1, x2, y2), and the sample of each [R].
/// Gives [R, C, height, width].
struct RoiPool {
  static constexpr std::string_view name = "RoiPool";
  /// Along each side of a bin.
  static constexpr double most_samples = 1 << 16;
  RoiMode mode;
  std::int64_t height;
  std::int64_t width;
  double scale;
  /// Samples along each side of a bin; zero means about one for each pixel.
  std::int64_t sampling = 0;
  bool half_pixel = false;

  /// For the modes that align. Throws an InputError if the region is out of all proportion.
  RoiSamples samples(double start, double end, std::int64_t bin, std::int64_t bins,
                     std::int64_t size) const;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
