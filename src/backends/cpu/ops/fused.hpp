#pragma once

#include "backends/cpu/engine/epilogue.hpp"
#include "ir/graph.hpp"

namespace offramp::cpu {

/// A Conv or MatMul with the elementwise formula that follows it. Its inputs are the head's, filled
/// up to `head_inputs` with absent ones, and then the formula's from 1 on.
struct Fused {
  static constexpr std::string_view name = "CpuFused";
  static constexpr int head_inputs = 3;
  ir::Op head;
  Epilogue epilogue;
  ir::Type result;

  /// Private ops are never merged or printed in full.
  void fields(ir::Fields& /*fields*/) const {}
  ir::Types infer(ir::Inference& /*inference*/) const { return {result}; }
};

/// The node's op, or its head if it is Fused.
inline const ir::Op& head_of(const ir::Node& node) {
  const auto* fused = node.op.as<Fused>();
  return fused != nullptr ? fused->head : node.op;
}

/// Merges elementwise nodes with each other, and then into the products that they follow.
void fuse(ir::Graph& graph, const Processor& target);

}  // namespace offramp::cpu
