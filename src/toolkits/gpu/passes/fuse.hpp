#pragma once

#include <optional>

#include "ir/graph.hpp"
#include "ir/scalar_expr.hpp"

namespace offramp::gpu {

/// An op with the elementwise work before and after it, as one kernel.
///
/// The node's inputs are the anchor's, then the prologue's other than its first, then the
/// epilogue's other than its first. The prologue's first input stands in the place of the anchor's
/// first, which it computes. The epilogue's first input is the anchor's result.
struct Fused {
  static constexpr std::string_view name = "kernelgen.Fused";
  ir::Op anchor;
  int anchor_inputs;
  /// Of the anchor's first input.
  Dims data_shape;
  ir::Type result;
  std::optional<ir::ScalarExpr> prologue = {};
  int prologue_extras = 0;
  std::optional<ir::ScalarExpr> epilogue = {};

  void fields(ir::Fields& fields) const;
  ir::Types infer(ir::Inference& /*inference*/) const { return {result}; }
};

/// The node's op, or the anchor if it is Fused.
const ir::Op& anchor_of(const ir::Node& node);

/// Merges elementwise chains, then attaches them to their neighbours where that saves a pass over
/// memory and repeats no work.
void fuse_kernels(ir::Graph& graph);

/// Turns products of one input with several constant matrices, such as the projections of
/// attention, into one product and slices of it.
void merge_matmuls(ir::Graph& graph);

}  // namespace offramp::gpu
