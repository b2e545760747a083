#pragma once

#include "ir/op.hpp"
#include "ir/scalar_expr.hpp"

// Reduced axes stay in the output with size 1.

namespace offramp::ir {

/// Over no elements: Sum gives 0, Product 1, Mean NaN, Max the lowest value (-inf), Min the
/// highest.
enum class ReduceKind : std::uint8_t { Sum, Mean, Product, Max, Min };

std::string_view to_string(ReduceKind kind);
/// What joins two partial results.
BinaryKind combiner(ReduceKind kind);

struct Reduce {
  static constexpr std::string_view name = "Reduce";
  ReduceKind kind;
  /// Ascending.
  std::vector<int> axes;

  void fields(Fields& fields) const { fields("kind", kind)("axes", axes); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

/// The Int64 position of the largest or smallest element along an axis that is not empty.
struct ArgReduce {
  static constexpr std::string_view name = "ArgReduce";
  /// Max or Min.
  ReduceKind kind;
  int axis;
  /// Which of several equal elements wins.
  bool last = false;

  void fields(Fields& fields) const { fields("kind", kind)("axis", axis)("last", last); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// A running Sum or Product; the output has the input's shape.
struct Cumulative {
  static constexpr std::string_view name = "Cumulative";
  ReduceKind kind;
  int axis;
  bool exclusive = false;
  bool reverse = false;

  void fields(Fields& fields) const {
    fields("kind", kind)("axis", axis)("exclusive", exclusive)("reverse", reverse);
  }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
