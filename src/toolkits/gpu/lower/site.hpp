#pragma once

#include <functional>
#include <optional>
#include <string>

#include "toolkits/gpu/lower/operands.hpp"
#include "toolkits/gpu/passes/fuse.hpp"

namespace offramp::gpu {

/// What a back end offers to the lowerings that all back ends share.
class StepSink {
 public:
  virtual ~StepSink() = default;

  /// As in Hardware. With one, no kernel is split to fill more.
  virtual int cores() const { return 1; }
  /// Whether float32 arithmetic takes denormals as they are, and at full speed.
  virtual bool multiplies_denormals() const { return false; }
  /// Appends a step.
  virtual void launch(std::string name, Kernel kernel) = 0;
  /// A constant in device memory, dense in `order` and converted to `dtype`. It is packed once.
  virtual View constant(ir::ValueId value, const AxisOrder& order, DType dtype) = 0;
  /// Device memory that holds a tensor made for these shapes.
  virtual View table(const Tensor& tensor) = 0;
  /// A constant of `shape` that `make` derives from others. `name` identifies it in the partition.
  virtual View derived_constant(const std::string& name, const Shape& shape, const AxisOrder& order,
                                DType dtype, const std::function<Tensor()>& make) = 0;
};

/// One node, fused or not, while it is turned into steps. Inputs are numbered as for its anchor.
/// Ask for all inputs before the result.
class Site {
 public:
  Site(const ir::Graph& graph, const ir::Node& node, device::LayoutPlanner& planner,
       StepSink& target);

  template <class T>
  const T& op() const {
    return *anchor_of(*node_).as<T>();
  }
  const ir::Graph& graph() const { return *graph_; }
  const ir::Node& node() const { return *node_; }
  const Bindings& bindings() const { return planner_->bindings(); }
  StepSink& target() const { return *target_; }

  bool has_input(int i) const {
    return i < anchor_inputs_ && node_->inputs[i] != ir::ValueId::None;
  }
  bool is_constant(int i) const {
    return i != replaced_ && graph_->constant(node_->inputs[i]) != nullptr;
  }
  /// The model's type, whatever the input is stored as.
  DType input_dtype(int i) const { return graph_->type(node_->inputs[i]).dtype; }
  Shape input_shape(int i) const {
    return i == replaced_ ? replacement_.shape : planner_->shape(node_->inputs[i]);
  }
  Shape output_shape() const { return planner_->shape(node_->output()); }

  /// From here on, input `i` is this view, which the node's own steps have filled.
  void replace_input(int i, View view) {
    replaced_ = i;
    replacement_ = std::move(view);
  }
  /// As it lies.
  View input(int i);
  std::optional<View> optional_input(int i) {
    return has_input(i) ? std::optional(input(i)) : std::nullopt;
  }
  /// Dense in `order`, of type `dtype`, and aligned for vectors; copied if it is not.
  View input(int i, const AxisOrder& order, DType dtype);
  /// A copy of any view that meets the same demands.
  View copied(const View& view, const AxisOrder& order, DType dtype);
  /// The first input, with the prologue.
  Formula data();
  Result result(const AxisOrder& order,
                device::LayoutPlanner::Gaps gaps = device::LayoutPlanner::Gaps::Allowed);
  /// Of a node with several results: result `i`, which has no epilogue.
  View further_result(int i, const AxisOrder& order) {
    return planner_->output(node_->outputs[i], order);
  }
  /// Lives until the node is done.
  View temporary(DType dtype, const Shape& shape, const AxisOrder& order);

 private:
  const ir::Graph* graph_;
  const ir::Node* node_;
  const Fused* fused_;
  device::LayoutPlanner* planner_;
  StepSink* target_;
  int anchor_inputs_;
  int replaced_ = -1;
  View replacement_;
};

/// A layout of the result that keeps its last axis innermost and makes a Transpose after it free,
/// such as the one that puts the heads of attention side by side.
AxisOrder order_for_readers(const Site& site);

/// Appends the steps in which `teams` teams take `trips` trips, at most `trips_per_step` in each.
void launch_trips(Site& site, const char* name, const std::vector<Kernel>& phases,
                  std::int64_t teams, std::int64_t trips, std::int64_t trips_per_step);

/// Whether vectors of `vector_bytes` can start at the view's first element.
bool is_aligned(const View& view);

}  // namespace offramp::gpu
