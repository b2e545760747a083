#include "backends/cpu/engine/wide_formula.hpp"

#include <algorithm>

#include "ir/ops/arithmetic.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {

using Kind = ir::ScalarExpr::Step::Kind;

std::optional<std::string> WideFormula::obstacle(const ir::ScalarExpr& expr) {
  for (const ir::ScalarExpr::Step& step : expr.steps()) {
    if (!can_widen(step.dtype)) {
      return fmt::format("no arithmetic on {}", step.dtype);
    }
    if (step.kind == Kind::Unary && is_integer(step.dtype) &&
        !ir::is_exact_on_integers(step.unary)) {
      return fmt::format("no {} of {}", step.unary, step.dtype);
    }
  }
  return std::nullopt;
}

void WideFormula::run(const FormulaBlock& block, WideScalar* workspace) const {
  const Index bytes = element_size(expr_.dtype());
  for (Index row = 0; row < block.rows; ++row) {
    for (Index column = 0; column < block.columns; column += wide_run) {
      const Index count = std::min(wide_run, block.columns - column);
      run_steps(block, row, column, count, workspace);
      store_wide(expr_.dtype(), workspace + expr_.result() * wide_run, count,
                 block.out + (row * block.out_stride + column) * bytes);
    }
  }
}

void WideFormula::run_steps(const FormulaBlock& block, Index row, Index column, Index count,
                            WideScalar* workspace) const {
  WideScalar* out = workspace;
  for (const ir::ScalarExpr::Step& step : expr_.steps()) {
    const auto operand = [&](int i) { return workspace + step.operands[i] * wide_run; };
    const DType from = step.operands[0] < 0 ? step.dtype : expr_.steps()[step.operands[0]].dtype;
    switch (step.kind) {
      case Kind::Input: {
        const FormulaInput input = block.input(step.input);
        const Index offset = row * input.row_stride + column * input.column_stride;
        load_wide(from, input.data + offset * element_size(from), input.column_stride, count, out);
        break;
      }
      case Kind::Constant:
        out->real = step.constant;
        cast_wide(DType::Float64, step.dtype, out, 1, out);
        std::fill_n(out + 1, count - 1, *out);
        break;
      case Kind::Unary: apply_wide(step.unary, from, operand(0), count, out); break;
      case Kind::Binary: apply_wide(step.binary, from, operand(0), operand(1), count, out); break;
      case Kind::Cast: cast_wide(from, step.dtype, operand(0), count, out); break;
      case Kind::Select:
        for (Index i = 0; i < count; ++i) {
          out[i] = operand(0)[i].integer != 0 ? operand(1)[i] : operand(2)[i];
        }
        break;
    }
    out += wide_run;
  }
}

}  // namespace offramp::cpu
