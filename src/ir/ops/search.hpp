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

// The two ops below are NonZero in steps whose sizes are known beforehand.

/// For n elements in row-major order, `n / block + 1` counts of those in each block that are not
/// zero.
struct CountNonZero {
  static constexpr std::string_view name = "CountNonZero";
  static constexpr std::int64_t block = 32;

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// What NonZero gives. The second input is the running sum of the first's CountNonZero, which ends
/// in `count`.
struct ListNonZero {
  static constexpr std::string_view name = "ListNonZero";
  Dim count;

  void fields(Fields& fields) const { fields("count", count); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const { NonZero().evaluate(evaluation); }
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
