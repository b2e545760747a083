#include "ir/ops/support.hpp"

#include <algorithm>
#include <cstring>

#include "support/ranges.hpp"

namespace offramp::ir {

void require_dtype(const Type& type, DType expected, std::string_view subject) {
  if (type.dtype != expected) {
    fail<ModelError>("expected {} to be {}, found {}", subject, expected, type.dtype);
  }
}

void require_float(const Type& type, std::string_view subject) {
  if (!is_float(type.dtype)) {
    fail<ModelError>("expected {} to be of a floating-point type, found {}", subject, type.dtype);
  }
}

void require_number(const Type& type, std::string_view subject) {
  if (!is_float(type.dtype) && !is_integer(type.dtype)) {
    fail<ModelError>("expected {} to be of a numeric type, found {}", subject, type.dtype);
  }
}

void require_indices(const Type& type, std::string_view subject) {
  if (type.dtype != DType::Int32 && type.dtype != DType::Int64) {
    fail<ModelError>("expected {} to be int32 or int64, found {}", subject, type.dtype);
  }
}

void require_rank(const Type& type, int rank, std::string_view subject) {
  if (type.rank() != rank) {
    fail<ModelError>("expected {} to have rank {}, found {}", subject, rank, type);
  }
}

void require_min_rank(const Type& type, int rank, std::string_view subject) {
  if (type.rank() < rank) {
    fail<ModelError>("expected {} to have at least rank {}, found {}", subject, rank, type);
  }
}

void require_axis(const Type& type, int axis) {
  if (axis < 0 || axis >= type.rank()) {
    fail<ModelError>("axis {} is out of range for {}", axis, type);
  }
}

void require_count(std::size_t found, std::size_t expected, std::string_view subject) {
  if (found != expected) {
    fail<ModelError>("expected {} {}, found {}", expected, subject, found);
  }
}

void require_shape(Inference& inference, const Type& type, const Dims& shape,
                   std::string_view subject) {
  require_rank(type, static_cast<int>(shape.size()), subject);
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.shape[axis] != shape[axis]) {
      inference.require_equal(type.shape[axis], shape[axis],
                              fmt::format("axis {} of {}", axis, subject));
    }
  }
}

double count_elements(std::span<const Dim> dims) {
  double count = 1;
  for (const Dim& dim : dims) {
    count *= static_cast<double>(dim.value());
  }
  return count;
}

std::int64_t size_between(const Shape& shape, int first, int last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

AxisOrder axes_last(int rank, const std::vector<int>& axes) {
  AxisOrder order;
  for (int axis = 0; axis < rank; ++axis) {
    if (!contains(axes, axis)) {
      order.push_back(axis);
    }
  }
  order.insert(order.end(), axes.begin(), axes.end());
  return order;
}

Tensor restore_axes(const Tensor& tensor, const AxisOrder& order) {
  return transposed_view(tensor, inverse(order)).contiguous();
}

std::int64_t resolve_index(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) {
    fail<InputError>("index {} is out of range for an axis of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

// Weights may lie unaligned in their file; `memcpy` does not mind, so they are not copied first.
RunCopier::RunCopier(const Tensor& from, const Tensor& to)
    : source_(is_plain(from.dtype()) &&
                      is_dense(from.shape(), from.strides(), row_major(from.rank()))
                  ? from
                  : from.contiguous()),
      from_(source_.bytes()),
      to_(to.bytes()),
      bits_(bit_width(to.dtype())) {}

void RunCopier::copy(std::int64_t from, std::int64_t to, std::int64_t count) const {
  if (count == 0) {
    return;
  }
  if (source_.dtype() == DType::String) {
    std::copy_n(reinterpret_cast<const std::string*>(from_) + from, count,
                reinterpret_cast<std::string*>(to_) + to);
  } else if (bits_ >= 8) {
    const std::int64_t size = bits_ / 8;
    std::memcpy(to_ + (to * size), from_ + (from * size), count * size);
  } else {
    const auto mask = static_cast<std::byte>((1U << bits_) - 1);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t read = (from + i) * bits_;
      const std::int64_t written = (to + i) * bits_;
      to_[written / 8] &= ~(mask << (written % 8));
      to_[written / 8] |= ((from_[read / 8] >> (read % 8)) & mask) << (written % 8);
    }
  }
}

void take_runs(const Tensor& from, std::span<const std::int64_t> starts, std::int64_t length,
               const Tensor& to) {
  const RunCopier copier(from, to);
  std::int64_t position = 0;
  for (const std::int64_t start : starts) {
    copier.copy(start, position, length);
    position += length;
  }
}

}  // namespace offramp::ir
