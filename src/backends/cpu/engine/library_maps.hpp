#pragma once

#include "backends/cpu/kernels/kernels.hpp"
#include "ir/scalar_expr.hpp"

namespace offramp::cpu {

/// The float functions that have no vector kernel, as loops over the C library. Null for others.
MapFunction library_map(ir::UnaryKind kind);
MapFunction library_map(ir::BinaryKind kind);

}  // namespace offramp::cpu
