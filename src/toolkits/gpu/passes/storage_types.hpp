#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace offramp::gpu {

/// The type in which each value of a fused graph is kept when float32 may be lowered to `narrow`.
///
/// Narrowing starts at the results of convolutions, products and normalisations, and spreads to
/// what is computed from narrow values alone. So masks, integers cast to float, and anything they
/// are mixed into stay in float32, as do sums, powers, what a softmax reads, constants and the
/// graph's ports.
std::vector<DType> choose_storage_types(const ir::Graph& graph, DType narrow);

}  // namespace offramp::gpu
