#pragma once

#include "ir/op.hpp"
#include "tensor/shape.hpp"

// Ops that only change how elements are addressed. They evaluate to views of their input.

namespace offramp::ir {

struct Reshape {
  static constexpr std::string_view name = "Reshape";
  static constexpr Traits traits = {.is_view = true};
  /// Literal sizes: ONNX's 0 and -1 have been resolved.
  Dims shape;

  void fields(Fields& fields) const { fields("shape", shape); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Output axis `i` is input axis `order[i]`.
struct Transpose {
  static constexpr std::string_view name = "Transpose";
  static constexpr Traits traits = {.is_view = true};
  AxisOrder order;

  void fields(Fields& fields) const { fields("order", order); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Along each axis, output index `i` reads input index `start + i * step`. All three lists have one
/// entry per axis. Whoever builds the node keeps the indices in range, by clamping or by a guard;
/// the start of an empty axis means nothing.
struct Slice {
  static constexpr std::string_view name = "Slice";
  static constexpr Traits traits = {.is_view = true, .picks_elements = true};
  Dims starts;
  std::vector<std::int64_t> steps;
  Dims sizes;

  void fields(Fields& fields) const { fields("starts", starts)("steps", steps)("sizes", sizes); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Repeats the input to exactly `shape`, whose rank may be higher.
struct Broadcast {
  static constexpr std::string_view name = "Broadcast";
  static constexpr Traits traits = {.is_view = true};
  Dims shape;

  void fields(Fields& fields) const { fields("shape", shape); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
