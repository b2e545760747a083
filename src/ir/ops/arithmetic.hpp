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
double apply(BinaryKind kind, double a, double b);
/// One element of `dtype`, which is Bool or an integer type, before it is wrapped to that type.
std::int64_t apply(BinaryKind kind, std::int64_t a, std::int64_t b, DType dtype);

}  // namespace offramp::ir
