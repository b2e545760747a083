#pragma once

#include <cstddef>

#include "backends/cpu/kernels/kernels.hpp"
#include "ir/scalar_expr.hpp"

namespace offramp::cpu {

/// An element of any type, widened: floats to `real`, integers and Bool to `integer`. Everything
/// but float32 is computed this way, a run of elements at a time, with the reference's meaning.
union WideScalar {
  double real;
  std::int64_t integer;
};

/// The length of the runs that callers keep on the stack.
inline constexpr Index wide_run = 512;

/// Bool, the integers of whole bytes, and the floats of 16 bits or more.
bool can_widen(DType dtype);

/// `stride` counts elements.
void load_wide(DType dtype, const std::byte* from, Index stride, Index count, WideScalar* to);
void store_wide(DType dtype, const WideScalar* from, Index count, std::byte* to);
/// Loads and casts to float32.
void load_floats(DType dtype, const std::byte* from, Index stride, Index count, float* to);

// These round or wrap their results to the result's type. `out` may be an operand.

void cast_wide(DType from, DType to, const WideScalar* x, Index count, WideScalar* out);
/// `dtype` is that of the operands.
void apply_wide(ir::UnaryKind kind, DType dtype, const WideScalar* x, Index count, WideScalar* out);
void apply_wide(ir::BinaryKind kind, DType dtype, const WideScalar* a, const WideScalar* b,
                Index count, WideScalar* out);

}  // namespace offramp::cpu
