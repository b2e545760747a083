#include "backends/cpu/engine/epilogue.hpp"

#include <algorithm>
#include <cmath>

namespace offramp::cpu {
namespace {

using Ref = ir::ScalarExpr::Ref;
using Kind = ir::ScalarExpr::Step::Kind;

/// The step that reads `value`, if just one operand of one step does; otherwise -1.
Ref only_reader(const ir::ScalarExpr& expr, Ref value) {
  Ref reader = -1;
  Index reads = 0;
  for (Ref at = value + 1; at <= expr.result(); ++at) {
    const auto& operands = expr.steps()[at].operands;
    const Index count = std::ranges::count(operands, value);
    reader = count > 0 ? at : reader;
    reads += count;
  }
  return reads == 1 ? reader : -1;
}

Ref first_input(const ir::ScalarExpr& expr) {
  const auto& steps = expr.steps();
  const auto is_first = [](const auto& step) {
    return step.kind == Kind::Input && step.input == 0;
  };
  return static_cast<Ref>(std::ranges::find_if(steps, is_first) - steps.begin());
}

}  // namespace

std::optional<OperandRole> role_of(const Dims& operand, const Dims& result, int column_axis) {
  const int missing = static_cast<int>(result.size()) - static_cast<int>(operand.size());
  bool per_column = missing >= 0 && column_axis >= missing;
  for (int axis = missing; per_column && axis < result.size(); ++axis) {
    per_column = operand[axis - missing] == (axis == column_axis ? result[axis] : Dim(1));
  }
  if (per_column) {
    return OperandRole::PerColumn;
  }
  return operand == result ? std::optional(OperandRole::PerElement) : std::nullopt;
}

Finish PlannedEpilogue::finish(const Frame& frame) const {
  return {frame.at(bias_), frame.at(residual_.location), residual_.stride, low_, high_};
}

void PlannedEpilogue::apply_rest(const Frame& frame, Index row, Index column, Index rows,
                                 Index columns, float* out, Index stride) const {
  if (rest_ == nullptr) {
    return;
  }
  auto* const block = reinterpret_cast<std::byte*>(out);
  const auto input = [&](int position) -> FormulaInput {
    if (position == 0) {
      return {.data = block, .row_stride = stride};
    }
    const Matrix& operand = operands_[position - 1];
    const float* start = frame.at(operand.location) + row * operand.stride + column;
    return {.data = reinterpret_cast<const std::byte*>(start), .row_stride = operand.stride};
  };
  // The formula must give what it would as a step of its own.
  const DenormalScope scope(Denormals::Kept);
  rest_->run({input, block, stride, rows, columns});
}

std::optional<Epilogue> Epilogue::compile(const ir::ScalarExpr& expr,
                                          std::vector<OperandRole> roles, bool has_bias,
                                          const Kernels& kernels) {
  Epilogue epilogue;
  epilogue.roles_ = std::move(roles);
  const Ref done = epilogue.absorb_start(expr, has_bias);
  if (done != expr.result()) {
    std::optional<Formula> rest = Formula::compile(expr, kernels, done);
    if (!rest) {
      return std::nullopt;
    }
    epilogue.rest_ = std::make_shared<const Formula>(std::move(*rest));
  }
  return epilogue;
}

/// Follows the product through the steps that a Finish can do, and returns the last of them.
Ref Epilogue::absorb_start(const ir::ScalarExpr& expr, bool has_bias) {
  Ref done = first_input(expr);
  for (Ref next = only_reader(expr, done); next >= 0; next = only_reader(expr, done)) {
    const ir::ScalarExpr::Step& step = expr.steps()[next];
    if (step.kind != Kind::Binary ||
        !absorb(step.binary, expr.steps()[step.operands[step.operands[0] == done ? 1 : 0]],
                has_bias)) {
      break;
    }
    done = next;
  }
  return done;
}

bool Epilogue::absorb(ir::BinaryKind kind, const ir::ScalarExpr::Step& other, bool has_bias) {
  const bool unclamped = low_ == -infinity && high_ == infinity;
  if (kind == ir::BinaryKind::Add && other.kind == Kind::Input && unclamped) {
    const int operand = other.input - 1;
    const bool is_bias = roles_[operand] == OperandRole::PerColumn && !has_bias && bias_ < 0;
    int& place = is_bias ? bias_ : residual_;
    if (place >= 0) {
      return false;
    }
    place = operand;
    return true;
  }
  if (other.kind != Kind::Constant || std::isnan(other.constant) ||
      std::fpclassify(static_cast<float>(other.constant)) == FP_SUBNORMAL) {
    return false;
  }
  if (kind == ir::BinaryKind::Max && unclamped) {
    low_ = static_cast<float>(other.constant);
    return true;
  }
  if (kind == ir::BinaryKind::Min && high_ == infinity) {
    high_ = static_cast<float>(other.constant);
    return true;
  }
  return false;
}

PlannedEpilogue Epilogue::plan(Planner& planner, ir::ValueId bias,
                               std::span<const ir::ValueId> operands,
                               const AxisOrder& order) const {
  PlannedEpilogue planned;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    planned.operands_.push_back(roles_[i] == OperandRole::PerColumn
                                    ? Matrix{planner.dense_input(operands[i]), 0}
                                    : planner.matrix_input(operands[i], order));
  }
  planned.bias_ = bias_ >= 0 ? planned.operands_[bias_].location : planner.dense_input(bias);
  planned.residual_ = residual_ >= 0 ? planned.operands_[residual_] : Matrix{};
  planned.low_ = low_;
  planned.high_ = high_;
  planned.rest_ = rest_.get();
  return planned;
}

}  // namespace offramp::cpu
