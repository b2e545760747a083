#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "backends/cpu/engine/frame.hpp"

namespace offramp::cpu {

struct Step {
  /// Refers to a literal.
  std::string_view name;
  /// Null for the copies that fill a partition's outputs.
  const ir::Node* node = nullptr;
  Action action;
};

/// Collects the steps of one partition at one shape, over a LayoutPlanner.
class Planner {
 public:
  using ConstantHook = std::function<device::Region(ir::ValueId)>;

  Planner(const Processor& target, const ir::Graph& graph, const Bindings& bindings,
          ConstantHook constant);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  const Processor& target() const { return *target_; }
  const Bindings& bindings() const { return layout_.bindings(); }
  device::LayoutPlanner& layout() { return layout_; }
  Shape shape(ir::ValueId value) const { return layout_.shape(value); }

  /// Whether the value leaves the partition, which it does in row-major order.
  bool is_result(ir::ValueId value) const { return graph_->is_output(value); }

  /// The value in row-major order; an unset location if it is absent.
  Location dense_input(ir::ValueId value);
  /// The value with the last axis of `order` as columns and all others as rows. Copied only if its
  /// strides do not allow that.
  Matrix matrix_input(ir::ValueId value, const AxisOrder& order);
  /// Likewise for a result, which may be part of a Concat.
  Matrix matrix_output(ir::ValueId value, const AxisOrder& order);

  View temporary(DType dtype, Shape shape, const AxisOrder& order);
  Location scratch_floats(Index count);
  Workspace workspace(Index bytes_per_thread);

  void add(std::string_view name, Action action);

  /// Everything that is asked for in between stays intact until `end_node`.
  void begin_node(const ir::Node& node) { node_ = &node; }
  void end_node();

  /// Call `layout().finish()` first.
  std::vector<Step> take_steps() { return std::move(steps_); }
  ThreadRegions regions_after(const device::Layout& layout) const;

 private:
  struct Copy {
    View from;
    View to;
  };

  const Processor* target_;
  const ir::Graph* graph_;
  device::LayoutPlanner layout_;
  std::vector<Step> steps_;
  const ir::Node* node_ = nullptr;
  std::optional<Copy> copy_at_end_;
  /// For each thread: of this node so far, and of any node.
  Index workspace_bytes_ = 0;
  Index most_workspace_bytes_ = 0;
};

/// `view`, starting at index `start` of `axis` and holding `length` of them.
View narrowed(View view, int axis, Index start, Index length);

/// `order`, with `axis` moved to the end.
AxisOrder with_innermost(AxisOrder order, int axis);

}  // namespace offramp::cpu
