#pragma once

#include <span>

#include "ir/scalar_expr.hpp"
#include "offramp/tensor.hpp"

// What each step of a formula means, on whole host tensors. Operands broadcast to `shape`.

namespace offramp::ir {

Tensor apply(UnaryKind kind, const Tensor& x);
Tensor apply(BinaryKind kind, const Tensor& a, const Tensor& b, const Shape& shape);
Tensor choose(const Tensor& condition, const Tensor& if_true, const Tensor& if_false,
              const Shape& shape);
Tensor apply(const ScalarExpr& expr, std::span<const Tensor> inputs, const Shape& shape);

/// One element of a float type.
double apply(UnaryKind kind, double x);
double apply(BinaryKind kind, double a, double b);
/// One element of `dtype`, which is Bool or an integer type, before it is wrapped to that type.
std::int64_t apply(BinaryKind kind, std::int64_t a, std::int64_t b, DType dtype);
/// Likewise, for the kinds that are exact on integers; the others go through double.
std::int64_t apply(UnaryKind kind, std::int64_t x, DType dtype);
constexpr bool is_exact_on_integers(UnaryKind kind) {
  return kind <= UnaryKind::Round || kind == UnaryKind::Not;
}

}  // namespace offramp::ir
