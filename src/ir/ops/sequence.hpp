#pragma once

#include <cstdint>

#include "ir/op.hpp"

// Ops on sequences and optionals. Their tensors may have ranks that only a run reveals, so axes and
// positions may be negative here.

namespace offramp::ir {

/// The sequence of its inputs.
struct MakeSequence {
  static constexpr std::string_view name = "MakeSequence";
  /// For an empty sequence.
  DType dtype = DType::Undefined;

  void fields(Fields& fields) const { fields("dtype", dtype); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Inputs: the sequence, the position.
struct SequenceAt {
  static constexpr std::string_view name = "SequenceAt";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Inputs: the sequence, the element, and optionally the position (default: the end).
struct SequenceInsert {
  static constexpr std::string_view name = "SequenceInsert";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Inputs: the sequence, and optionally the position (default: the last).
struct SequenceErase {
  static constexpr std::string_view name = "SequenceErase";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

struct SequenceLength {
  static constexpr std::string_view name = "SequenceLength";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Inputs: a tensor, and the Int64 vector of the lengths of its parts.
struct SplitToSequence {
  static constexpr std::string_view name = "SplitToSequence";
  int axis;
  /// Whether the parts all have length 1, and lose that axis.
  bool squeeze = false;

  void fields(Fields& fields) const { fields("axis", axis)("squeeze", squeeze); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

struct JoinSequence {
  static constexpr std::string_view name = "JoinSequence";
  std::int64_t axis;
  /// Whether the axis is a new one.
  bool stack = false;

  void fields(Fields& fields) const { fields("axis", axis)("stack", stack); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// An empty optional. It has no inputs.
struct Nothing {
  static constexpr std::string_view name = "Nothing";
  Type type;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& /*evaluation*/) const {}
};

struct HasValue {
  static constexpr std::string_view name = "HasValue";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// What an optional holds; an InputError if it is empty.
struct Unwrap {
  static constexpr std::string_view name = "Unwrap";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
