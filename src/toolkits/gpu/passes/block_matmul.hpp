#pragma once

#include <memory>

#include "ir/graph.hpp"
#include "passes/quantized/block_weights.hpp"

namespace offramp::gpu {

/// A MatMul by weights that stay in their blocks. Its inputs are the left operand, and a constant
/// of its own that stands for the weights.
struct BlockMatMul {
  static constexpr std::string_view name = "gpu.BlockMatMul";
  static constexpr ir::Traits traits = {.multiplies_matrices = true};
  std::shared_ptr<const passes::BlockWeights> weights;

  void fields(ir::Fields& fields) const {
    fields("weights", reinterpret_cast<std::intptr_t>(weights.get()));
  }
  ir::Types infer(ir::Inference& inference) const;
};

/// Makes one of each MatMul by such weights. `has_halves` is whether the device can read scales in
/// 16 bits.
void raise_block_matmuls(ir::Graph& graph, bool has_halves);

}  // namespace offramp::gpu
