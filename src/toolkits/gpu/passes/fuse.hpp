#pragma once

#include <optional>

#include "ir/graph.hpp"
#include "ir/scalar_expr.hpp"
#include "passes/quantized/group.hpp"

namespace offramp::gpu {

/// What a quantised layer needs to run on its integers.
struct ByteFactors {
  passes::Encoding input;
  /// As Int8, with their zero points taken off.
  passes::QuantizedWeights weights;
};

/// An op with the elementwise work before and after it, as one kernel.
///
/// The node's inputs are the anchor's, then the prologue's other than its first, then the
/// epilogue's other than its first. The prologue's first input stands in the place of the anchor's
/// first, which it computes. The epilogue's first input is the anchor's result.
struct Fused {
  static constexpr std::string_view name = "gpu.Fused";
  ir::Op anchor;
  int anchor_inputs;
  /// Of the anchor's first input.
  Dims data_shape;
  ir::Type result;
  std::optional<ir::ScalarExpr> prologue = {};
  int prologue_extras = 0;
  std::optional<ir::ScalarExpr> epilogue = {};
  /// Set if the prologue dequantises the first input, and the second stands for these weights.
  std::shared_ptr<const ByteFactors> bytes = {};

  void fields(ir::Fields& fields) const;
  ir::Types infer(ir::Inference& /*inference*/) const { return {result}; }
};

/// The node's op, or the anchor if it is Fused.
const ir::Op& anchor_of(const ir::Node& node);

/// The node's op as a Fused one, to which more can be attached.
Fused as_fused(const ir::Graph& graph, const ir::Node& node);

/// Merges elementwise chains, then attaches them to their neighbours where that saves a pass over
/// memory and repeats no work.
void fuse_kernels(ir::Graph& graph);

/// Turns products of one input with several constant matrices, such as the projections of
/// attention, into one product and slices of it.
void merge_matmuls(ir::Graph& graph);

}  // namespace offramp::gpu
