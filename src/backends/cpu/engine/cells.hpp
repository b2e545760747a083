#pragma once

#include <cstddef>

#include "backends/cpu/kernels/kernels.hpp"
#include "ir/scalar_expr.hpp"

namespace offramp::cpu {

/// An element of any type, widened: floats to `real`, integers and Bool to `integer`. Everything
/// but float32 is computed this way, a run of cells at a time, with the reference's meaning.
union Cell {
  double real;
  std::int64_t integer;
};

/// The length of the runs that callers keep on the stack.
inline constexpr Index cell_run = 128;

/// Bool, the integers of whole bytes, and the floats of 16 bits or more.
bool has_cells(DType dtype);

/// `stride` counts elements.
void load_cells(DType dtype, const std::byte* from, Index stride, Index count, Cell* to);
void store_cells(DType dtype, const Cell* from, Index count, std::byte* to);
/// Loads and casts to float32.
void load_floats(DType dtype, const std::byte* from, Index stride, Index count, float* to);

// These round or wrap their results to the result's type. `out` may be an operand.

void cast_cells(DType from, DType to, const Cell* x, Index count, Cell* out);
/// `dtype` is that of the operands.
void apply_cells(ir::UnaryKind kind, DType dtype, const Cell* x, Index count, Cell* out);
void apply_cells(ir::BinaryKind kind, DType dtype, const Cell* a, const Cell* b, Index count,
                 Cell* out);

}  // namespace offramp::cpu
