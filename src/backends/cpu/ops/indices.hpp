#pragma once

#include <type_traits>

#include "backends/cpu/ops/lowering.hpp"
#include "tensor/dtype.hpp"

// What gathers and scatters share.

namespace offramp::cpu {

/// Row-major indices.
struct Indices {
  Indices(Planner& planner, ir::ValueId value)
      : shape(planner.shape(value)),
        location(planner.dense_input(value)),
        is_wide(planner.layout().input(value).dtype == DType::Int64) {}

  /// Element `i`, as a position along an axis of `size`.
  Index resolve(const std::byte* data, Index i, Index size) const {
    return checked(is_wide ? reinterpret_cast<const std::int64_t*>(data)[i]
                           : reinterpret_cast<const std::int32_t*>(data)[i],
                   size);
  }

  static Index checked(Index index, Index size) {
    if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(size)) [[likely]] {
      return index;
    }
    if (index < -size || index >= size) [[unlikely]] {
      fail<InputError>("index {} is out of range for an axis of size {}", Index{index},
                       Index{size});
    }
    return index + size;
  }

  Shape shape;
  Location location;
  bool is_wide;
};

/// Indices that each replace one coordinate of their own position, to address a row-major tensor.
class ElementIndices {
 public:
  ElementIndices(Indices indices, const Shape& data, int axis)
      : indices_(std::move(indices)),
        strides_(dense_strides(data)),
        size_(data[axis]),
        step_(std::exchange(strides_[axis], 0)) {}

  /// Along the last axis.
  Index lines() const {
    return element_count(std::span(indices_.shape).first(strides_.size() - 1));
  }

  /// Calls `visit(position of the index, position that it addresses)` over some lines, in order.
  template <class Visitor>
  void for_each(const Frame& frame, Index begin, Index end, Visitor visit) const {
    if (indices_.is_wide) {
      visit_lines(frame.at<std::int64_t>(indices_.location), begin, end, visit);
    } else {
      visit_lines(frame.at<std::int32_t>(indices_.location), begin, end, visit);
    }
  }

 private:
  template <class T, class Visitor>
  void visit_lines(const T* values, Index begin, Index end, Visitor visit) const {
    const Shape& shape = indices_.shape;
    const Index width = shape.back();
    const Index stride = strides_.back();
    const Index size = size_;
    const Index step = step_;
    for (Index line = begin; line < end; ++line) {
      Index start = 0;
      for (Index axis = std::ssize(shape) - 2, rest = line; axis >= 0; --axis) {
        const auto [further, at] = divide(rest, shape[axis]);
        start += at * strides_[axis];
        rest = further;
      }
#pragma GCC unroll 4
      for (Index i = line * width; i < (line + 1) * width; ++i, start += stride) {
        visit(i, start + Indices::checked(values[i], size) * step);
      }
    }
  }

  Indices indices_;
  Strides strides_;
  Index size_;
  Index step_;
};

/// Calls `visit` with the size of an element: as a constant, where that is 4 bytes.
template <class Visitor>
void with_element_size(DType dtype, const Visitor& visit) {
  if (element_size(dtype) == 4) {
    visit(std::integral_constant<Index, 4>());
  } else {
    visit(static_cast<Index>(element_size(dtype)));
  }
}

}  // namespace offramp::cpu
