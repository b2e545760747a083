#include "toolkits/gpu/lower/operands.hpp"

#include <algorithm>

#include "support/ranges.hpp"

namespace offramp::gpu {
namespace {

ir::ScalarExpr identity(DType dtype) {
  ir::ScalarExpr expr;
  expr.input(0, dtype);
  return expr;
}

bool repeats_nothing(const View& view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] == 0) {
      return false;
    }
  }
  return true;
}

/// Some axes of several views, merged where all of them allow it.
struct Coalesced {
  Shape shape;
  std::vector<Strides> strides;

  Coalesced(const Shape& whole, const AxisOrder& axes, const std::vector<View*>& views)
      : shape(permuted(whole, axes)) {
    for (const View* view : views) {
      strides.push_back(permuted(broadcast_strides(view->shape, view->strides, whole), axes));
    }
    coalesce_axes(shape, strides);
  }
};

}  // namespace

Formula Formula::of(const View& view) {
  return {identity(view.dtype), {view}, view.shape};
}

AxisOrder Formula::order() const {
  for (const View& input : inputs) {
    if (input.shape == shape && repeats_nothing(input)) {
      return input.order();
    }
  }
  return row_major(static_cast<int>(shape.size()));
}

Scalar Formula::read(Kernel& kernel, const Index& index) const {
  const auto values = transformed<std::vector<Scalar>>(
      inputs, [&](const View& input) { return kernel.load(input, index); });
  return kernel.apply(expr, values);
}

Result Result::of(const View& view) {
  return {view, identity(view.dtype)};
}

void Result::add_first(const View& addend, ir::ValueId value, DType dtype) {
  ir::ScalarExpr expr;
  std::vector<ir::ScalarExpr::Ref> arguments(operands.size() + 1);
  for (const auto& step : epilogue.steps()) {
    if (step.kind == ir::ScalarExpr::Step::Kind::Input && step.input > 0) {
      arguments[step.input] = expr.input(step.input, step.dtype);
    }
  }
  const ir::ScalarExpr::Ref raw = expr.input(0, dtype);
  arguments[0] =
      expr.binary(ir::BinaryKind::Add, raw, expr.input(static_cast<int>(arguments.size()), dtype));
  if (epilogue.steps().size() > 1) {
    expr.splice(epilogue, arguments);
  }
  epilogue = std::move(expr);
  operands.push_back(addend);
  operand_values.push_back(value);
}

Formula Result::after(const View& raw) const {
  return {epilogue, joined({raw}, operands), view.shape};
}

void Result::write(Kernel& kernel, const Index& index, Scalar raw) const {
  std::vector<Scalar> values = {raw};
  for (const View& operand : operands) {
    values.push_back(kernel.load(operand, index));
  }
  kernel.store(view, index, kernel.apply(epilogue, values));
}

Nest add_nest(Kernel& kernel, const Shape& shape, const AxisOrder& order,
              const std::vector<int>& reduced, const std::vector<View*>& views) {
  AxisOrder outer_axes;
  AxisOrder row_axes;
  for (const int axis : order) {
    (contains(reduced, axis) ? row_axes : outer_axes).push_back(axis);
  }
  const Coalesced outer(shape, outer_axes, views);
  const Coalesced row(shape, row_axes, views);
  for (std::size_t i = 0; i < views.size(); ++i) {
    views[i]->shape = joined(outer.shape, row.shape);
    views[i]->strides = joined(outer.strides[i], row.strides[i]);
  }
  Nest nest;
  nest.index = kernel.parallel_axes(outer.shape, row_major(static_cast<int>(outer.shape.size())));
  nest.row_size = element_count(row.shape);
  if (!reduced.empty()) {
    nest.row = kernel.axis(nest.row_size, AxisRole::Row);
  }
  nest.row_start = joined(nest.index, Index(row.shape.size(), kernel.literal(0)));
  nest.index =
      joined(nest.index, kernel.unflatten(nest.row ? nest.row : kernel.literal(0), row.shape));
  return nest;
}

std::vector<View*> views_of(Formula* formula, Result* result) {
  std::vector<View*> views;
  if (formula != nullptr) {
    for (View& input : formula->inputs) {
      views.push_back(&input);
    }
  }
  if (result != nullptr) {
    for (View& operand : result->operands) {
      views.push_back(&operand);
    }
    views.push_back(&result->view);
  }
  return views;
}

Kernel elementwise_kernel(Formula formula, const View& to) {
  Kernel kernel;
  Result result = Result::of(to);
  const Nest nest = add_nest(kernel, to.shape, to.order(), {}, views_of(&formula, &result));
  result.write(kernel, nest.index, formula.read(kernel, nest.index));
  return kernel;
}

Kernel copy_kernel(const View& from, const View& to) {
  return elementwise_kernel(Formula::of(from), to);
}

Kernel epilogue_kernel(Result result, const AxisOrder& order, DType raw) {
  Kernel kernel;
  const Shape shape = result.view.shape;
  const Nest nest = add_nest(kernel, shape, order, {}, views_of(nullptr, &result));
  result.write(kernel, nest.index, kernel.given(raw));
  return kernel;
}

}  // namespace offramp::gpu
