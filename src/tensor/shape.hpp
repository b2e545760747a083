#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "offramp/tensor.hpp"
#include "support/ranges.hpp"

namespace offramp {

/// A permutation of axes. As a memory layout it lists them from outermost to innermost.
using AxisOrder = std::vector<int>;

/// {0, 1, ..., rank - 1}
AxisOrder row_major(int rank);
/// {0, 2, ..., rank - 1, 1}
AxisOrder channels_last(int rank);

/// Throws a ModelError if a size is negative or the product overflows.
std::int64_t element_count(std::span<const std::int64_t> shape);

Strides dense_strides(const Shape& shape);
Strides dense_strides(const Shape& shape, const AxisOrder& order);

/// Whether the elements lie without gaps in `order`. Axes of size 1 may have any stride.
bool is_dense(const Shape& shape, const Strides& strides, const AxisOrder& order);

/// The order in which these strides lay the axes out. Ties keep their logical order.
AxisOrder order_of(const Shape& shape, const Strides& strides);

/// Strides that read a tensor as if broadcast to `target`, whose rank may be higher.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

/// Strides that show the same elements, in row-major order, as `target`; none if that needs a copy.
std::optional<Strides> reshape_strides(const Shape& shape, const Strides& strides,
                                       const Shape& target);

/// Simplifies a loop nest over several operands in place: drops axes of size 1 and merges
/// neighbours that every operand walks without a jump. At least one axis remains.
void coalesce_axes(Shape& shape, std::span<Strides> operands);

/// Steps `index` through a non-empty `shape` in row-major order; false once it wraps to all zeros.
bool next_index(std::span<std::int64_t> index, std::span<const std::int64_t> shape);

std::int64_t offset_of(std::span<const std::int64_t> index, std::span<const std::int64_t> strides);

/// `result[i] = items[order[i]]`
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const AxisOrder& order) {
  return transformed<std::vector<T>>(order, [&](const int axis) { return items[axis]; });
}

AxisOrder inverse(const AxisOrder& order);

}  // namespace offramp
