#pragma once

#include <optional>

#include "ir/op.hpp"
#include "ir/scalar_expr.hpp"
#include "tensor/convert.hpp"

// The inputs of all these ops broadcast against each other as in NumPy; their ranks may differ.

namespace offramp::ir {

struct Unary {
  static constexpr std::string_view name = "Unary";
  UnaryKind kind;

  void fields(Fields& fields) const { fields("kind", kind); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

struct Binary {
  static constexpr std::string_view name = "Binary";
  BinaryKind kind;

  void fields(Fields& fields) const { fields("kind", kind); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Inputs: a Bool condition, the value where it holds, the value elsewhere.
struct Select {
  static constexpr std::string_view name = "Select";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

struct Cast {
  static constexpr std::string_view name = "Cast";
  DType to;
  CastRules rules = {};
  /// Whether the model did not ask for this rounding: it only gives a result that was computed in a
  /// wider type the type of its op. Readers may take the wider value instead.
  bool is_implicit = false;

  void fields(Fields& fields) const {
    fields("to", to)("saturate", rules.saturate)("rounding", rules.rounding)("implicit",
                                                                             is_implicit);
  }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// A whole formula as one op. Only back ends make these, through `passes::fuse_elementwise`.
/// Input `i` of the node is input `i` of the formula.
struct Elementwise {
  static constexpr std::string_view name = "Elementwise";
  ScalarExpr expr;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// The formula of any op in this file or of an Activation, for inputs of these types. None for
/// other ops, and for types that are not plain or are 8-bit floats.
std::optional<ScalarExpr> scalar_expr_of(const Op& op, const std::vector<DType>& inputs);

}  // namespace offramp::ir
