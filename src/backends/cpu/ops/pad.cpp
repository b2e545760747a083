#include "ir/ops/pad.hpp"
#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/ops/axis_split.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

/// The input position that each output position of an axis repeats.
std::vector<Index> sources(ir::PadMode mode, Index before, Index input, Index output) {
  const Index period = mode == ir::PadMode::Wrap ? input : std::max<Index>(2 * input - 2, 1);
  std::vector<Index> indices(output);
  for (Index i = 0; i < output; ++i) {
    const Index phase = ((i - before) % period + period) % period;
    indices[i] = mode == ir::PadMode::Edge ? std::clamp<Index>(i - before, 0, input - 1)
                 : phase < input           ? phase
                                           : period - phase;
  }
  return indices;
}

void plan_constant_pad(Planner& planner, const ir::Node& node, const Shape& before) {
  const View in = planner.layout().input(node.inputs[0]);
  const Location filler = planner.dense_input(node.input(1));
  const View out = planner.layout().output(node.output(), in.order());
  View inside = out;
  for (int axis = 0; axis < in.rank(); ++axis) {
    inside = narrowed(inside, axis, before[axis], in.shape[axis]);
  }
  plan_border(planner, filler, out, before, in.shape);
  plan_copy(planner, in, inside);
}

void plan_repeating_pad(Planner& planner, const ir::Node& node, ir::PadMode mode,
                        const Shape& before) {
  const Shape input = planner.shape(node.inputs[0]);
  const Shape output = planner.shape(node.output());
  std::vector<int> axes = row_major(static_cast<int>(input.size()));
  std::erase_if(axes, [&](int axis) { return input[axis] == output[axis]; });
  plan_axis_passes(planner, node, axes,
                   [&](int axis, const AxisSplit& split, const View& from, const View& to) {
                     plan_take(planner, "pad", split, from,
                               sources(mode, before[axis], input[axis], output[axis]), to);
                   });
}

}  // namespace

PlanFunction lower_pad(Lowering& lowering) {
  return [pad = *lowering.op().as<ir::Pad>()](Planner& planner, const ir::Node& node) {
    const Shape before = planner.bindings()(pad.before);
    if (pad.mode == ir::PadMode::Constant) {
      plan_constant_pad(planner, node, before);
    } else {
      plan_repeating_pad(planner, node, pad.mode, before);
    }
  };
}

}  // namespace offramp::cpu
