#pragma once

#include <optional>
#include <string>

#include "backends/cpu/engine/formula.hpp"
#include "backends/cpu/engine/wide_scalars.hpp"

namespace offramp::cpu {

/// A ScalarExpr over any types that can be widened, run a step at a time over a run of elements.
class WideFormula {
 public:
  /// Why the expression cannot be run this way; nothing if it can.
  static std::optional<std::string> obstacle(const ir::ScalarExpr& expr);

  explicit WideFormula(ir::ScalarExpr expr) : expr_(std::move(expr)) {}

  /// Roughly, in copies of an element.
  Index cost() const { return static_cast<Index>(expr_.steps().size()) * 8; }
  Index workspace_scalars() const { return static_cast<Index>(expr_.steps().size()) * wide_run; }

  /// Throws an InputError if an integer is divided by zero.
  void run(const FormulaBlock& block, WideScalar* workspace) const;

 private:
  void run_steps(const FormulaBlock& block, Index row, Index column, Index count,
                 WideScalar* workspace, WideScalar* result) const;

  ir::ScalarExpr expr_;
};

}  // namespace offramp::cpu
