#pragma once

#include <optional>
#include <string>

#include "backends/cpu/engine/cells.hpp"
#include "backends/cpu/engine/formula.hpp"

namespace offramp::cpu {

/// A ScalarExpr over any types that have cells, run a step at a time over a run of elements.
class CellFormula {
 public:
  /// Why the expression cannot be run this way; nothing if it can.
  static std::optional<std::string> obstacle(const ir::ScalarExpr& expr);

  explicit CellFormula(ir::ScalarExpr expr) : expr_(std::move(expr)) {}

  /// Roughly, in copies of an element.
  Index cost() const { return static_cast<Index>(expr_.steps().size()) * 8; }
  Index workspace_cells() const { return static_cast<Index>(expr_.steps().size()) * cell_run; }

  /// Throws an InputError if an integer is divided by zero.
  void run(const FormulaBlock& block, Cell* workspace) const;

 private:
  void run_steps(const FormulaBlock& block, Index row, Index column, Index count,
                 Cell* workspace) const;

  ir::ScalarExpr expr_;
};

}  // namespace offramp::cpu
