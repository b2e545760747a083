#pragma once

#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {

/// Makes inner tensors unsigned, and has the ops that only move elements move the bytes. It changes
/// no result, and comes before `fuse`.
void move_quantization(ir::Graph& graph);

/// Lowers each Quantize and Dequantize together with the product or the formula beside it, and
/// computes the constants that none of those took. It comes after `fuse`.
void lower_quantized(ir::Graph& graph, const Processor& target, WeightStore& store);

}  // namespace offramp::cpu
