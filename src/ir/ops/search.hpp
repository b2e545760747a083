#pragma once

#include "ir/op.hpp"

// Ops that find and order elements. All indices they give are Int64.

namespace offramp::ir {

/// The [rank, count] coordinates of the elements that are not zero, in row-major order.
struct NonZero {
  static constexpr std::string_view name = "NonZero";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// The indices of the `count` largest or smallest elements along an axis, best first. The earlier
/// of equal elements wins, and NaN counts as the largest value.
struct ArgTop {
  static constexpr std::string_view name = "ArgTop";
  int axis;
  Dim count;
  bool largest = true;

  void fields(Fields& fields) const { fields("axis", axis)("count", count)("largest", largest); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Groups the equal rows of a matrix. Outputs: the first row of each group, the group of each row,
/// and the size of each group.
struct UniqueRows {
  static constexpr std::string_view name = "UniqueRows";
  /// Whether groups come in ascending order, rather than in order of appearance.
  bool sorted = true;

  void fields(Fields& fields) const { fields("sorted", sorted); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
