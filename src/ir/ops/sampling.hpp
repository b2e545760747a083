#pragma once

#include "ir/ops/resize.hpp"
#include "ir/wire.hpp"

namespace offramp::ir {

/// What lies beyond the edges of an image.
enum class Outside : std::uint8_t { Zeros, Border, Reflection };

/// As ONNX's. Inputs: x [N, C, sizes...], and a grid [N, points..., axes] of coordinates from -1 to
/// 1, the innermost axis first. Gives [N, C, points...].
struct GridSample {
  static constexpr std::string_view name = "GridSample";
  static constexpr Traits traits = {.is_layer = true};
  ResizeMode mode;
  Outside outside;
  bool align_corners = false;

  /// Spells out samples of x at positions in pixels, one [N, P] for each axis, giving [N, C, P].
  Wire sample(Wire x, const Wires& positions) const;

  void fields(Fields& fields) const {
    fields("mode", mode)("outside", outside)("align_corners", align_corners);
  }
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
};

}  // namespace offramp::ir
