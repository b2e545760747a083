#pragma once

#include <Halide.h>

#include "backends/halide/lowering/schedule.hpp"

namespace offramp::halide {

/// The arithmetic of the loop IR as Halide expressions, to be wrapped in `strict_float`.
class Scalars {
 public:
  using Expr = Halide::Expr;

  explicit Scalars(bool is_gpu) : is_gpu_(is_gpu) {}

  /// Of an element in memory, where bools and 16-bit floats are unsigned integers.
  static Halide::Type stored_type(DType dtype);
  static Expr from_memory(DType dtype, const Expr& stored);
  static Expr to_memory(DType dtype, const Expr& value);

  static Expr constant(double value, DType dtype);
  static Expr cast(DType to, const Expr& x);
  Expr unary(ir::UnaryKind kind, const Expr& x) const;
  Expr binary(ir::BinaryKind kind, const Expr& a, const Expr& b) const;

 private:
  /// A function of <math.h>.
  Expr call(const std::string& name, const std::vector<Expr>& arguments) const;
  Expr real_function(ir::UnaryKind kind, const Expr& x) const;

  bool is_gpu_;
};

/// A kernel as Halide Funcs, before any schedule.
struct Algorithm {
  struct Reduction {
    /// Over the kernel's parallel axes.
    Halide::Func func;
    /// Innermost first.
    std::vector<Halide::RVar> steps;
    std::vector<Halide::RVar> taps;
    /// If defined, what `func` adds up: a vector of partial results along the row.
    Halide::Func partial = {};
  };

  Algorithm(const gpu::Kernel& kernel, const Schedule& schedule, const Machine& machine);

  std::vector<Halide::Argument> arguments;
  /// For each of `stored_axes`.
  std::vector<Halide::Var> vars;
  std::vector<int> extents;
  /// Whether the first of them is the row, along which the reductions stay the same.
  bool stores_row = false;
  std::vector<Reduction> reductions;

  /// A function of `vars` if `positions` is empty. Otherwise its update goes over those, and
  /// scatters into one dimension: strides cannot express every store, nor a GPU's offsets.
  Halide::Func output;
  std::vector<Halide::RVar> positions;
  /// Defined if the kernel checks data.
  Halide::Func faults = {};
};

}  // namespace offramp::halide
