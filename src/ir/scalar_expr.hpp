#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "offramp/dtype.hpp"

namespace offramp::ir {

// clang-format off
/// The result has the operand's type, except that IsNan gives Bool.
enum class UnaryKind : std::uint8_t {
  Abs, Neg, Sign, Floor, Ceil,
  Round,  ///< Ties to even.
  Sqrt, Reciprocal, Exp, Log, Erf, Sigmoid,
  Softplus,  ///< log(1 + exp(x)), without overflow.
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  Not,  ///< Logical for Bool, bitwise for integers.
  IsNan,
};

/// Both operands have one type, and so has the result, except that comparisons give Bool.
/// Integers wrap on overflow; dividing one by zero is an InputError.
enum class BinaryKind : std::uint8_t {
  Add, Sub, Mul,
  Div,   ///< Integers round towards zero.
  Mod,   ///< Has the sign of the divisor.
  Fmod,  ///< Has the sign of the dividend.
  Pow,
  Min, Max,  ///< NaN if either operand is.
  PRelu,     ///< a < 0 ? a * b : a
  And, Or, Xor,  ///< Logical for Bool, bitwise for integers.
  ShiftLeft, ShiftRight,
  Equal, Less, LessEqual,
};
// clang-format on

std::string_view to_string(UnaryKind kind);
std::string_view to_string(BinaryKind kind);
bool is_comparison(BinaryKind kind);
bool is_commutative(BinaryKind kind);

/// A formula for one output element in terms of one element of each input. It defines activations,
/// fused elementwise chains and the epilogues of heavy kernels: GPUs print it, the CPU runs it a
/// tile at a time.
class ScalarExpr {
 public:
  /// The position of a step.
  using Ref = int;

  struct Step {
    enum class Kind : std::uint8_t { Input, Constant, Unary, Binary, Select, Cast };

    Kind kind = Kind::Input;
    /// The type of the step's result.
    DType dtype = DType::Undefined;
    UnaryKind unary = {};
    BinaryKind binary = {};
    /// Earlier steps, or -1. For Select: the condition, then the true and the false value.
    std::array<Ref, 3> operands = {-1, -1, -1};
    /// For Input: which one.
    int input = -1;
    /// For Constant; it may be infinite.
    double constant = 0;

    friend bool operator==(const Step&, const Step&) = default;
  };

  /// In order of evaluation; the last is the result.
  const std::vector<Step>& steps() const { return steps_; }
  Ref result() const { return static_cast<Ref>(steps_.size()) - 1; }
  DType dtype() const { return steps_.back().dtype; }

  /// Reading one input twice gives the same step.
  Ref input(int position, DType dtype);
  Ref constant(double value, DType dtype);
  Ref unary(UnaryKind kind, Ref x);
  Ref binary(BinaryKind kind, Ref a, Ref b);
  Ref select(Ref condition, Ref if_true, Ref if_false);
  Ref cast(Ref x, DType to);
  /// Appends `other` with `arguments` for its inputs, and returns its result.
  Ref splice(const ScalarExpr& other, const std::vector<Ref>& arguments);

 private:
  Ref append(Step step);

  std::vector<Step> steps_;
};

/// Such as "t0=in0 t1=0 t2=Max(t0,t1)", with types; equal only for equal formulas.
std::string to_string(const ScalarExpr& expr);

}  // namespace offramp::ir
