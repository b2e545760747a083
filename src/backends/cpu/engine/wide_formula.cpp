#include "backends/cpu/engine/wide_formula.hpp"

#include <algorithm>
#include <array>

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
  // One operation on inputs that are read where they lie needs no workspace, and so no short runs.
  const auto lies_wide = [&](const ir::ScalarExpr::Step& step) {
    return step.kind == Kind::Input && bit_width(step.dtype) == 64 &&
           block.input(step.input).column_stride == 1;
  };
  const bool is_direct = bytes == sizeof(WideScalar) &&
                         std::all_of(expr_.steps().begin(), expr_.steps().end() - 1, lies_wide);
  const Index run = is_direct ? block.columns : wide_run;
  for (Index row = 0; row < block.rows; ++row) {
    for (Index column = 0; column < block.columns; column += run) {
      const Index count = std::min(run, block.columns - column);
      std::byte* out = block.out + (row * block.out_stride + column) * bytes;
      WideScalar* result = bytes == sizeof(WideScalar) ? reinterpret_cast<WideScalar*>(out)
                                                       : workspace + expr_.result() * wide_run;
      run_steps(block, row, column, count, workspace, result);
      if (bytes != sizeof(WideScalar)) {
        store_wide(expr_.dtype(), result, count, out);
      }
    }
  }
}

void WideFormula::run_steps(const FormulaBlock& block, Index row, Index column, Index count,
                            WideScalar* workspace, WideScalar* result) const {
  const auto start_of = [&](const FormulaInput& input) {
    return input.data +
           (row * input.row_stride + column * input.column_stride) * element_size(input.dtype);
  };
  // An input that is already wide is read where it lies.
  const auto in_place = [&](const ir::ScalarExpr::Step& step) -> const WideScalar* {
    if (step.kind != Kind::Input || bit_width(step.dtype) != 64) {
      return nullptr;
    }
    const FormulaInput input = block.input(step.input);
    return input.column_stride == 1 ? reinterpret_cast<const WideScalar*>(start_of(input))
                                    : nullptr;
  };
  for (ir::ScalarExpr::Ref at = 0; at <= expr_.result(); ++at) {
    const ir::ScalarExpr::Step& step = expr_.steps()[at];
    WideScalar* out = at == expr_.result() ? result : workspace + at * wide_run;
    const auto operand = [&](int i) {
      const WideScalar* given = in_place(expr_.steps()[step.operands[i]]);
      return given != nullptr ? given : workspace + step.operands[i] * wide_run;
    };
    const DType from = step.operands[0] < 0 ? step.dtype : expr_.steps()[step.operands[0]].dtype;
    switch (step.kind) {
      case Kind::Input:
        if (out == result || in_place(step) == nullptr) {
          const FormulaInput input = block.input(step.input);
          load_wide(from, start_of(input), input.column_stride, count, out);
        }
        break;
      case Kind::Constant:
        out->real = step.constant;
        cast_wide(DType::Float64, step.dtype, out, 1, out);
        std::fill_n(out + 1, count - 1, *out);
        break;
      case Kind::Unary: apply_wide(step.unary, from, operand(0), count, out); break;
      case Kind::Binary: apply_wide(step.binary, from, operand(0), operand(1), count, out); break;
      case Kind::Cast: cast_wide(from, step.dtype, operand(0), count, out); break;
      case Kind::Select: {
        const std::array from_each{operand(0), operand(1), operand(2)};
        for (Index i = 0; i < count; ++i) {
          out[i] = from_each[from_each[0][i].integer != 0 ? 1 : 2][i];
        }
        break;
      }
    }
  }
}

}  // namespace offramp::cpu
