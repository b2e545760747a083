#pragma once

#include <cstdint>
#include <memory>

#include "offramp/tensor.hpp"
#include "tensor/buffer.hpp"
#include "tensor/shape.hpp"

namespace offramp {

/// The part of Tensor that the public API does not show: its buffer and its place in it.
class Storage {
 public:
  /// `offset` counts elements from the start of the buffer. Nothing is checked.
  static Tensor make(std::shared_ptr<Buffer> buffer, std::int64_t offset, DType dtype, Shape shape,
                     Strides strides);
  static const std::shared_ptr<Buffer>& buffer(const Tensor& tensor) { return tensor.buffer_; }
  static std::int64_t offset(const Tensor& tensor) { return tensor.offset_; }
};

/// Row-major host memory that the caller will fill. (Strings start empty, packed types zeroed.)
Tensor uninitialized(DType dtype, Shape shape);

/// A row-major tensor at any byte of `buffer`, aligned or not, as weights lie in a model file.
/// Throws a ModelError if it does not fit.
Tensor tensor_at(const std::shared_ptr<Buffer>& buffer, std::size_t byte_offset, DType dtype,
                 Shape shape);

/// Another view of the same buffer, starting `offset` elements after `base` does. Unchecked.
Tensor strided_view(const Tensor& base, std::int64_t offset, Shape shape, Strides strides);
Tensor transposed_view(const Tensor& base, const AxisOrder& order);
Tensor broadcast_view(const Tensor& base, const Shape& shape);
/// Elements [start, start + length) along one axis.
Tensor narrowed_view(const Tensor& base, int axis, std::int64_t start, std::int64_t length);

/// Copies between host tensors of the same dtype and shape, whatever their strides and alignment.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace offramp
