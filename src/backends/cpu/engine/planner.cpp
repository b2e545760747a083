#include "backends/cpu/engine/planner.hpp"

#include <utility>

#include "backends/cpu/engine/copy.hpp"
#include "support/checked.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

constexpr Index cache_line = 64;
/// A core's prefetchers run on past the end of its region, and would take lines from the next
/// thread's. On Zen 3, this gap made MobileNetV2 about a tenth faster on two threads.
constexpr Index prefetch_reach = 4096;

std::optional<Matrix> as_matrix(const View& view, const AxisOrder& order) {
  const Index columns = view.shape[order.back()];
  if (view.size() == 0) {
    return Matrix{view.location, columns};
  }
  if (columns != 1 && view.strides[order.back()] != 1) {
    return std::nullopt;
  }
  Index stride = columns;
  Index rows = 1;
  for (auto axis = order.rbegin() + 1; axis != order.rend(); ++axis) {
    if (view.shape[*axis] == 1) {
      continue;
    }
    if (rows == 1) {
      stride = view.strides[*axis];
    } else if (view.strides[*axis] != stride * rows) {
      return std::nullopt;
    }
    rows *= view.shape[*axis];
  }
  return Matrix{view.location, stride};
}

}  // namespace

Planner::Planner(const Processor& target, const ir::Graph& graph, const Bindings& bindings,
                 ConstantHook constant)
    : target_(&target),
      graph_(&graph),
      layout_(graph, bindings, cache_line,
              {.copy = [this](const View& from, const View& to) { plan_copy(*this, from, to); },
               .constant = std::move(constant)}) {
  steps_.reserve(graph.node_count());
}

Location Planner::dense_input(ir::ValueId value) {
  if (value == ir::ValueId::None) {
    return {};
  }
  const View view = layout_.input(value);
  const AxisOrder order = row_major(view.rank());
  return view.is_dense(order) ? view.location : layout_.input(value, order).location;
}

Matrix Planner::matrix_input(ir::ValueId value, const AxisOrder& order) {
  if (const auto matrix = as_matrix(layout_.input(value), order)) {
    return *matrix;
  }
  return *as_matrix(layout_.input(value, order), order);
}

Matrix Planner::matrix_output(ir::ValueId value, const AxisOrder& order) {
  const View view = layout_.output(value, order, device::LayoutPlanner::Gaps::Allowed);
  if (const auto matrix = as_matrix(view, order)) {
    return *matrix;
  }
  copy_at_end_ = Copy{temporary(view.dtype, view.shape, order), view};
  return *as_matrix(copy_at_end_->from, order);
}

View Planner::temporary(DType dtype, Shape shape, const AxisOrder& order) {
  const Location location = layout_.scratch(storage_size(dtype, element_count(shape)));
  Strides strides = dense_strides(shape, order);
  return {dtype, std::move(shape), std::move(strides), location};
}

Location Planner::scratch_floats(Index count) {
  return layout_.scratch(storage_size(DType::Float32, count));
}

Workspace Planner::workspace(Index bytes_per_thread) {
  const Workspace workspace{workspace_bytes_};
  workspace_bytes_ =
      checked_add(workspace_bytes_, round_up(std::max<Index>(bytes_per_thread, 1), cache_line));
  most_workspace_bytes_ = std::max(most_workspace_bytes_, workspace_bytes_);
  return workspace;
}

ThreadRegions Planner::regions_after(const device::Layout& layout) const {
  const Index gap = target_->threads > 1 && most_workspace_bytes_ > 0 ? prefetch_reach : 0;
  return {round_up(static_cast<Index>(layout.scratch_bytes()), cache_line) + gap,
          checked_add(most_workspace_bytes_, gap)};
}

void Planner::add(std::string_view name, Action action) {
  steps_.push_back({name, node_, std::move(action)});
}

void Planner::end_node() {
  if (const auto copy = std::exchange(copy_at_end_, std::nullopt)) {
    plan_copy(*this, copy->from, copy->to);
  }
  layout_.end_step();
  workspace_bytes_ = 0;
  node_ = nullptr;
}

View narrowed(View view, int axis, Index start, Index length) {
  view.location.offset += start * view.strides[axis] * element_size(view.dtype);
  view.shape[axis] = length;
  return view;
}

AxisOrder with_innermost(AxisOrder order, int axis) {
  std::erase(order, axis);
  order.push_back(axis);
  return order;
}

}  // namespace offramp::cpu
