#include "toolkits/gpu/lower/site.hpp"

#include <algorithm>

#include "ir/ops/views.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/loop_ir/schedule.hpp"

namespace offramp::gpu {

Site::Site(const ir::Graph& graph, const ir::Node& node, device::LayoutPlanner& planner,
           StepSink& target)
    : graph_(&graph),
      node_(&node),
      fused_(node.op.as<Fused>()),
      planner_(&planner),
      target_(&target),
      anchor_inputs_(fused_ != nullptr ? fused_->anchor_inputs
                                       : static_cast<int>(node.inputs.size())) {}

View Site::input(int i) {
  return i == replaced_ ? replacement_ : planner_->input(node_->inputs[i]);
}

View Site::input(int i, const AxisOrder& order, DType dtype) {
  if (is_constant(i)) {
    return target_->constant(node_->inputs[i], order, dtype);
  }
  View view = input(i);
  if (view.dtype != dtype || !view.is_dense(order) || !is_aligned(view)) {
    return copied(view, order, dtype);
  }
  view.strides = dense_strides(view.shape, order);
  return view;
}

View Site::copied(const View& view, const AxisOrder& order, DType dtype) {
  View copy = temporary(dtype, view.shape, order);
  target_->launch("copy", copy_kernel(view, copy));
  return copy;
}

Formula Site::data() {
  Formula formula = Formula::of(input(0));
  if (fused_ != nullptr && fused_->prologue) {
    formula.expr = *fused_->prologue;
    formula.shape = bindings()(fused_->data_shape);
    for (int i = 0; i < fused_->prologue_extras; ++i) {
      formula.inputs.push_back(input(anchor_inputs_ + i));
    }
  }
  return formula;
}

Result Site::result(const AxisOrder& order, device::LayoutPlanner::Gaps gaps) {
  if (fused_ == nullptr || !fused_->epilogue) {
    return Result::of(planner_->output(node_->output(), order, gaps));
  }
  Result result{{}, *fused_->epilogue};
  for (int i = anchor_inputs_ + fused_->prologue_extras; i < node_->inputs.size(); ++i) {
    result.operands.push_back(input(i));
    result.operand_values.push_back(node_->inputs[i]);
  }
  result.view = planner_->output(node_->output(), order, gaps);
  return result;
}

View Site::temporary(DType dtype, const Shape& shape, const AxisOrder& order) {
  return {dtype, shape, dense_strides(shape, order),
          planner_->scratch(storage_size(dtype, element_count(shape)))};
}

AxisOrder order_for_readers(const Site& site) {
  const int rank = static_cast<int>(site.output_shape().size());
  for (const ir::NodeId user : site.graph().uses(site.node().output())) {
    const auto* transpose = site.graph().node(user).op.as<ir::Transpose>();
    if (transpose != nullptr && transpose->order.back() == rank - 1) {
      return transpose->order;
    }
  }
  return row_major(rank);
}

void launch_trips(Site& site, const char* name, const std::vector<Kernel>& phases,
                  std::int64_t teams, std::int64_t trips, std::int64_t trips_per_step) {
  for (std::int64_t first = 0; first < trips; first += trips_per_step) {
    site.target().launch(
        name, Kernel::of_phases(phases, teams, first, std::min(first + trips_per_step, trips)));
  }
}

bool is_aligned(const View& view) {
  return view.location.offset % vector_bytes == 0;
}

}  // namespace offramp::gpu
