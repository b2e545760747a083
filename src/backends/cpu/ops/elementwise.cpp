#include "backends/cpu/ops/elementwise.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cpu/engine/wide_formula.hpp"
#include "ir/ops/elementwise.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// The layout of an input that is not broadcast. Where they disagree, one that is not row-major was
/// made so by a convolution, and is likely to meet another.
AxisOrder follow_inputs(const std::vector<View>& inputs, const Shape& shape) {
  AxisOrder plain = row_major(static_cast<int>(shape.size()));
  for (const View& input : inputs) {
    bool is_broadcast = false;
    for (int axis = 0; axis < input.rank(); ++axis) {
      is_broadcast |= shape[axis] > 1 && input.strides[axis] == 0;
    }
    if (!is_broadcast && !input.is_dense(plain) && input.order() != plain) {
      return input.order();
    }
  }
  return plain;
}

PlanFunction plan_with(Formula formula) {
  return [formula = std::move(formula)](Planner& planner, const ir::Node& node) {
    planner.add("elementwise",
                [&formula,
                 loop = ElementwiseLoop(planner, node.inputs, node.output())](const Frame& frame) {
                  loop.run(frame, formula.cost(),
                           [&](const FormulaBlock& block, int /*thread*/) { formula.run(block); });
                });
  };
}

PlanFunction plan_with(WideFormula formula) {
  return [formula = std::move(formula)](Planner& planner, const ir::Node& node) {
    ElementwiseLoop loop(planner, node.inputs, node.output());
    const Workspace scalars = planner.workspace(formula.workspace_scalars() * sizeof(WideScalar));
    planner.add("elementwise typed",
                [&formula, loop = std::move(loop), scalars](const Frame& frame) {
                  loop.run(frame, formula.cost(), [&](const FormulaBlock& block, int thread) {
                    formula.run(block, frame.at<WideScalar>(scalars, thread));
                  });
                });
  };
}

}  // namespace

void ElementwiseLoop::run(const Frame& frame, Index cost,
                          FunctionRef<void(const FormulaBlock&, int thread)> compute) const {
  const int result = static_cast<int>(operands_.size()) - 1;
  grid_.for_each(frame, cost, [&](const BlockGrid::Block& block, int thread) {
    const auto start = [&](int i) {
      return frame.at<std::byte>(operands_[i].location) +
             grid_.offset(block, i) * element_size(operands_[i].dtype);
    };
    const auto input = [&](int i) {
      return FormulaInput{start(i), operands_[i].dtype, grid_.row_stride(i),
                          grid_.column_stride(i)};
    };
    compute({input, start(result), grid_.row_stride(result), block.rows, block.columns}, thread);
  });
}

BlockGrid ElementwiseLoop::lay_out(Planner& planner, std::span<const ir::ValueId> inputs,
                                   ir::ValueId output) {
  using Gaps = device::LayoutPlanner::Gaps;
  const Shape shape = planner.shape(output);
  auto views = transformed<std::vector<View>>(inputs, [&](const ir::ValueId input) {
    return planner.layout().input(input).broadcast_to(shape);
  });
  const AxisOrder order = follow_inputs(views, shape);
  // Gaps next to an innermost axis of size 1 would lie between the columns.
  const bool has_columns = !order.empty() && shape[order.back()] > 1;
  views.push_back(
      planner.layout().output(output, order, has_columns ? Gaps::Allowed : Gaps::Forbidden));
  std::vector<Strides> strides;
  for (View& view : views) {
    operands_.push_back({view.dtype, view.location});
    strides.push_back(std::move(view.strides));
  }
  return {shape, std::move(strides), order};
}

PlanFunction lower_elementwise(Lowering& lowering) {
  std::vector<DType> dtypes;
  for (int i = 0; lowering.has_input(i); ++i) {
    dtypes.push_back(lowering.input_type(i).dtype);
  }
  std::optional<ir::ScalarExpr> expr = ir::scalar_expr_of(lowering.op(), dtypes);
  if (!expr) {
    fail<UnsupportedError>("no arithmetic from {} to {}", join(dtypes),
                           lowering.output_type().dtype);
  }
  if (auto formula = Formula::compile(*expr, *lowering.target().kernels)) {
    return plan_with(std::move(*formula));
  }
  if (const auto obstacle = WideFormula::obstacle(*expr)) {
    fail<UnsupportedError>("{}", *obstacle);
  }
  return plan_with(WideFormula(std::move(*expr)));
}

PlanFunction lower_iota(Lowering& /*lowering*/) {
  return [](Planner& planner, const ir::Node& node) {
    const View out = planner.layout().output(node.output(), {0});
    planner.add("iota", [location = out.location, count = out.size()](const Frame& frame) {
      auto* values = frame.at<std::int64_t>(location);
      std::iota(values, values + count, std::int64_t{0});
    });
  };
}

}  // namespace offramp::cpu
