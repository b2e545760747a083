#pragma once

#include "ir/op.hpp"

// The doors between sizes and tensors. No other op takes a shape as an input.

namespace offramp::ir {

/// A small integer or Bool tensor whose row-major elements are `values`. It has no inputs. The
/// runtime computes it once per shape, on the host; devices see it as an ordinary input.
struct DimValues {
  static constexpr std::string_view name = "DimValues";
  static constexpr Traits traits = {.only_moves_data = true};
  DType dtype;
  Shape shape;
  Dims values;

  void fields(Fields& fields) const { fields("dtype", dtype)("shape", shape)("values", values); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Defines one symbol for each element of its integer input. It has no outputs.
struct ReadDims {
  static constexpr std::string_view name = "ReadDims";
  static constexpr Traits traits = {.only_moves_data = true};
  Dims symbols;

  void fields(Fields& fields) const { fields("symbols", symbols); }
  Types infer(Inference& inference) const;
  /// Nothing is left to do: the runtime binds the symbols of every node that defines some.
  void evaluate(Evaluation& /*evaluation*/) const {}
};

/// The Int64 vector 0, 1, ..., count - 1. It has no inputs.
struct Iota {
  static constexpr std::string_view name = "Iota";
  Dim count;

  void fields(Fields& fields) const { fields("count", count); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
