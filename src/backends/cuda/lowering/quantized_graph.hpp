#pragma once

#include "ir/graph.hpp"

namespace offramp::cuda {

/// Before fusion, makes a quantised partition a float one: dequantises the weights, and turns the
/// other Quantize and Dequantize nodes into arithmetic that fuses. If `has_integer_kernels`, a
/// layer that suits them becomes a `gpu::Fused` op that keeps its bytes as well.
void lower_quantization(ir::Graph& graph, bool has_integer_kernels);

}  // namespace offramp::cuda
