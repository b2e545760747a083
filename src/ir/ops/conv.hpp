#pragma once

#include "ir/ops/window.hpp"

namespace offramp::ir {

/// Inputs: x [N, C, ...], weights [O, C / groups, kernel...], an optional bias [O].
struct Conv {
  static constexpr std::string_view name = "Conv";
  static constexpr Traits traits = {.multiplies_matrices = true};
  Window window;
  std::int64_t groups = 1;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

/// Inputs: x [N, C, ...], weights [C, O / groups, kernel...], an optional bias [O].
///
/// Input position `i` and tap `k` add to output position `i * stride + k * dilation - pad_before`.
/// The output size is `(input - 1) * stride + extent - pad_before - pad_after`. Pads may be
/// negative, which is how ONNX's output padding is expressed.
struct ConvTranspose {
  static constexpr std::string_view name = "ConvTranspose";
  static constexpr Traits traits = {.multiplies_matrices = true};
  Window window;
  std::int64_t groups = 1;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

}  // namespace offramp::ir
