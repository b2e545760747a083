#include "ir/ops/pad.hpp"
#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

View reversed(const View& view, int axis) {
  View result = narrowed(view, axis, view.shape[axis] - 1, view.shape[axis]);
  result.strides[axis] = -result.strides[axis];
  return result;
}

/// Fills `line` along an axis from its first `filled` elements. Each copy doubles what is there.
void plan_extension(Planner& planner, ir::PadMode mode, const View& line, int axis, Index filled) {
  const bool repeats_edge = mode == ir::PadMode::Edge || filled == 1;
  while (filled < line.shape[axis]) {
    Index count = line.shape[axis] - filled;
    View from = narrowed(line, axis, filled - 1, count);
    if (repeats_edge) {
      from.strides[axis] = 0;
    } else if (mode == ir::PadMode::Wrap) {
      count = std::min(count, filled);
      from = narrowed(line, axis, 0, count);
    } else {
      count = std::min(count, filled - 1);
      from = reversed(narrowed(line, axis, filled - 1 - count, count), axis);
    }
    plan_copy(planner, from, narrowed(line, axis, filled, count));
    filled += count;
  }
}

void plan_pad(Planner& planner, const ir::Node& node, ir::PadMode mode, const Shape& before) {
  const View in = planner.layout().input(node.inputs[0]);
  const Location filler = planner.dense_input(node.input(1));
  const AxisOrder order = in.order();
  const View out = planner.layout().output(node.output(), order);
  View inside = out;
  for (int axis = 0; axis < in.rank(); ++axis) {
    inside = narrowed(inside, axis, before[axis], in.shape[axis]);
  }
  plan_copy(planner, in, inside);
  if (mode == ir::PadMode::Constant) {
    plan_border(planner, filler, out, before, in.shape);
    return;
  }
  for (const int axis : AxisOrder(order.rbegin(), order.rend())) {
    const Index size = in.shape[axis];
    const Index start = before[axis];
    plan_extension(planner, mode, narrowed(inside, axis, 0, out.shape[axis] - start), axis, size);
    inside = narrowed(inside, axis, -start, out.shape[axis]);
    plan_extension(planner, mode, reversed(narrowed(inside, axis, 0, start + size), axis), axis,
                   size);
  }
}

}  // namespace

PlanFunction lower_pad(Lowering& lowering) {
  return [pad = *lowering.op().as<ir::Pad>()](Planner& planner, const ir::Node& node) {
    plan_pad(planner, node, pad.mode, planner.bindings()(pad.before));
  };
}

}  // namespace offramp::cpu
