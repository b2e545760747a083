#pragma once

#include <functional>

#include "backends/cpu/engine/epilogue.hpp"
#include "backends/cpu/engine/weights.hpp"
#include "ir/graph.hpp"
#include "support/fail.hpp"

namespace offramp::cpu {

/// Adds a node's steps at one shape. It is not called if all results are empty.
using PlanFunction = std::function<void(Planner& planner, const ir::Node& node)>;

/// Turns one node into a PlanFunction. This is cheap: weights are only noted, and packed later.
class Lowering {
 public:
  Lowering(const ir::Graph& graph, const ir::Node& node, const Processor& target,
           WeightStore& store);

  /// Throws an UnsupportedError that says why, if there are no kernels for the node.
  PlanFunction lower();

  /// The node's inputs, with those absent that the PlanFunction holds itself.
  const ir::ValueIds& inputs() const { return inputs_; }

  // What the lowering of each op works with.
  const Processor& target() const { return *target_; }
  const ir::Graph& graph() const { return *graph_; }
  const ir::Node& node() const { return *node_; }
  WeightStore& store() const { return *store_; }
  /// Of a Fused node, its head and its epilogue.
  const ir::Op& op() const { return *op_; }
  const Epilogue& epilogue() const { return epilogue_; }
  bool has_input(int i) const { return node_->input(i) != ir::ValueId::None; }
  const ir::Type& input_type(int i) const { return graph_->type(node_->inputs[i]); }
  const ir::Type& output_type() const { return graph_->type(node_->output()); }
  /// Null unless the input is a constant.
  const Tensor* constant(int i) const { return graph_->constant(node_->inputs[i]); }

  /// Takes over an input, so that the graph lets go of it.
  void absorb(int i) { inputs_[i] = ir::ValueId::None; }
  void set_inputs(ir::ValueIds inputs) { inputs_ = std::move(inputs); }
  Weights weights(int i, Arranger arranger);

  /// These decline the node unless its first input has such a type.
  void require_float32() const;
  void require_widenable() const;

 private:
  const ir::Graph* graph_;
  const ir::Node* node_;
  const Processor* target_;
  WeightStore* store_;
  const ir::Op* op_;
  Epilogue epilogue_;
  ir::ValueIds inputs_;
};

/// The inputs of a Fused node that belong to its epilogue; none for a bare Conv or MatMul.
std::span<const ir::ValueId> epilogue_operands(std::span<const ir::ValueId> inputs);

PlanFunction lower_arg_reduce(Lowering& lowering);
PlanFunction lower_arg_top(Lowering& lowering);
PlanFunction lower_attention(Lowering& lowering);
PlanFunction lower_byte_pool(Lowering& lowering);
PlanFunction lower_cache_write(Lowering& lowering);
PlanFunction lower_cached_attention(Lowering& lowering);
PlanFunction lower_conv(Lowering& lowering);
PlanFunction lower_conv_transpose(Lowering& lowering);
/// Of a Quantize or a Dequantize.
PlanFunction lower_conversion(Lowering& lowering);
PlanFunction lower_cumulative(Lowering& lowering);
PlanFunction lower_elementwise(Lowering& lowering);
PlanFunction lower_forest(Lowering& lowering);
PlanFunction lower_fourier(Lowering& lowering);
PlanFunction lower_gather(Lowering& lowering);
PlanFunction lower_gather_elements(Lowering& lowering);
PlanFunction lower_gather_nd(Lowering& lowering);
PlanFunction lower_grid_sample(Lowering& lowering);
PlanFunction lower_group_norm(Lowering& lowering);
PlanFunction lower_integer_product(Lowering& lowering);
PlanFunction lower_iota(Lowering& lowering);
PlanFunction lower_matmul(Lowering& lowering);
PlanFunction lower_norm(Lowering& lowering);
PlanFunction lower_overlap_add(Lowering& lowering);
PlanFunction lower_pad(Lowering& lowering);
PlanFunction lower_pool(Lowering& lowering);
PlanFunction lower_recurrent(Lowering& lowering);
PlanFunction lower_reduce(Lowering& lowering);
PlanFunction lower_resize(Lowering& lowering);
PlanFunction lower_roi_pool(Lowering& lowering);
PlanFunction lower_rotary(Lowering& lowering);
PlanFunction lower_scatter_elements(Lowering& lowering);
PlanFunction lower_scatter_nd(Lowering& lowering);
PlanFunction lower_softmax(Lowering& lowering);

}  // namespace offramp::cpu
