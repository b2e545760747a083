#include "tensor/storage.hpp"

#include <cstring>
#include <string>

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp {
namespace {

class StringBuffer final : public Buffer {
 public:
  explicit StringBuffer(std::vector<std::string> strings)
      : Buffer(host_memory(), strings.data(), strings.size() * sizeof(std::string)),
        strings_(std::move(strings)) {}

 private:
  std::vector<std::string> strings_;
};

/// A range of another buffer.
class Window final : public Buffer {
 public:
  Window(const std::shared_ptr<Buffer>& whole, std::size_t start, std::size_t size)
      : Buffer(whole->space(), static_cast<std::byte*>(whole->address()) + start, size) {
    // Never another window, or a chain of them would be destroyed by recursion.
    const auto* inner = dynamic_cast<const Window*>(whole.get());
    owner_ = inner != nullptr ? inner->owner_ : whole;
  }

  bool is_owned() const override { return false; }

 private:
  std::shared_ptr<Buffer> owner_;
};

}  // namespace

Tensor Storage::make(std::shared_ptr<Buffer> buffer, std::int64_t offset, DType dtype, Shape shape,
                     Strides strides) {
  Tensor tensor;
  tensor.buffer_ = std::move(buffer);
  tensor.offset_ = offset;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.strides_ = std::move(strides);
  return tensor;
}

Tensor uninitialized(DType dtype, Shape shape) {
  if (bit_width(dtype) == 0) {
    fail<InputError>("a tensor needs an element type");
  }
  const std::int64_t count = element_count(shape);
  const std::size_t bytes = storage_size(dtype, count);
  std::shared_ptr<Buffer> buffer;
  if (dtype == DType::String) {
    buffer = std::make_shared<StringBuffer>(std::vector<std::string>(count));
  } else {
    buffer = host_memory().allocate(bytes);
    if (!is_plain(dtype)) {
      std::memset(buffer->address(), 0, bytes);
    }
  }
  Strides strides = dense_strides(shape);
  return Storage::make(std::move(buffer), 0, dtype, std::move(shape), std::move(strides));
}

Tensor tensor_at(const std::shared_ptr<Buffer>& buffer, std::size_t byte_offset, DType dtype,
                 Shape shape) {
  if (dtype == DType::String || bit_width(dtype) == 0) {
    fail<ModelError>("a tensor of {} cannot be stored as raw bytes", dtype);
  }
  const std::size_t bytes = storage_size(dtype, element_count(shape));
  if (byte_offset > buffer->size() || bytes > buffer->size() - byte_offset) {
    fail<ModelError>("{}{} needs {} bytes at offset {}, but the data has only {} bytes", dtype,
                     bracketed(shape), bytes, byte_offset, buffer->size());
  }
  Strides strides = dense_strides(shape);
  return Storage::make(std::make_shared<Window>(lease(buffer), byte_offset, bytes), 0, dtype,
                       std::move(shape), std::move(strides));
}

Tensor strided_view(const Tensor& base, std::int64_t offset, Shape shape, Strides strides) {
  return Storage::make(Storage::buffer(base), Storage::offset(base) + offset, base.dtype(),
                       std::move(shape), std::move(strides));
}

Tensor transposed_view(const Tensor& base, const AxisOrder& order) {
  return strided_view(base, 0, permuted(base.shape(), order), permuted(base.strides(), order));
}

Tensor broadcast_view(const Tensor& base, const Shape& shape) {
  return strided_view(base, 0, shape, broadcast_strides(base.shape(), base.strides(), shape));
}

Tensor narrowed_view(const Tensor& base, int axis, std::int64_t start, std::int64_t length) {
  Shape shape = base.shape();
  shape[axis] = length;
  const bool empty = length == 0 || base.size() == 0;
  return strided_view(base, empty ? 0 : start * base.strides()[axis], std::move(shape),
                      base.strides());
}

}  // namespace offramp
