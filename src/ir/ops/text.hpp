#pragma once

#include <cstdint>
#include <string>

#include "ir/op.hpp"

// Ops on tensors of UTF-8 strings.

namespace offramp::ir {

/// Joins two strings at a time; the inputs broadcast.
struct StringConcat {
  static constexpr std::string_view name = "StringConcat";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// As Python's `str.split`. Outputs: the parts along a new last axis, padded with empty strings,
/// and the Int64 number of parts.
struct StringSplit {
  static constexpr std::string_view name = "StringSplit";
  /// Empty for any run of white space.
  std::string delimiter;
  /// Negative for no limit.
  std::int64_t max_splits = -1;

  void fields(Fields& fields) const { fields("delimiter", delimiter)("max_splits", max_splits); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Maps each character on its own, whatever the process's locale.
struct ChangeCase {
  static constexpr std::string_view name = "ChangeCase";
  bool upper;

  void fields(Fields& fields) const { fields("upper", upper); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
