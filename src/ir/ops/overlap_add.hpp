#pragma once

#include "ir/ops/window.hpp"

namespace offramp::ir {

/// ONNX's Col2Im: adds each tap of each window into its place in an image. It multiplies nothing,
/// so NaN does not spread.
///
/// From [N, C * taps, windows] to [N, C, image...].
struct OverlapAdd {
  static constexpr std::string_view name = "OverlapAdd";
  Window window;
  Dims image;

  /// How many windows there are along each axis of the image.
  Dims window_counts() const;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

}  // namespace offramp::ir
