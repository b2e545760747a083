#include "offramp/tensor.hpp"

#include <algorithm>
#include <cstring>

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp {
namespace {

class BorrowedBuffer final : public Buffer {
 public:
  BorrowedBuffer(const MemorySpace& space, const void* data, std::size_t size,
                 std::shared_ptr<const void> owner)
      : Buffer(space, const_cast<void*>(data), size), owner_(std::move(owner)) {}
  bool is_owned() const override { return false; }

 private:
  std::shared_ptr<const void> owner_;
};

/// A device's memory, known by its name alone.
class NamedSpace final : public MemorySpace {
 public:
  explicit NamedSpace(std::string_view name) : name_(name) {}

  std::string_view name() const override { return name_; }
  std::size_t alignment() const override { return 1; }
  std::shared_ptr<Buffer> allocate(std::size_t /*bytes*/) override {
    fail<DeviceError>("memory on {} can only be allocated by a model that runs there", name_);
  }

 private:
  std::string name_;
};

}  // namespace

Tensor::Tensor(DType dtype, Shape shape) : Tensor(uninitialized(dtype, std::move(shape))) {
  if (is_plain(dtype)) {
    std::memset(bytes(), 0, byte_size());
  }
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data, Strides strides,
                      std::shared_ptr<const void> owner) {
  const std::size_t bytes = storage_size(dtype, element_count(shape));
  if (strides.empty()) {
    strides = dense_strides(shape);
  }
  if (strides.size() != shape.size()) {
    fail<InputError>("expected {} strides for shape {}, found {}", shape.size(), bracketed(shape),
                     strides.size());
  }
  if (data == nullptr && bytes > 0) {
    fail<InputError>("expected memory for shape {}, found a null pointer", bracketed(shape));
  }
  return Storage::make(
      std::make_shared<BorrowedBuffer>(host_memory(), data, bytes, std::move(owner)), 0, dtype,
      std::move(shape), std::move(strides));
}

Tensor Tensor::borrow_on(std::string_view device, DType dtype, Shape shape, const void* pointer,
                         std::shared_ptr<const void> owner) {
  if (!is_plain(dtype)) {
    fail<InputError>("a tensor of {} cannot lie on a device", dtype);
  }
  struct Holdings {
    NamedSpace space;
    std::shared_ptr<const void> owner;
  };
  const std::string unit = fmt::format("{}{}", device, device.find(':') == device.npos ? ":0" : "");
  const auto held = std::make_shared<Holdings>(Holdings{NamedSpace(unit), std::move(owner)});
  Tensor tensor = borrow(dtype, std::move(shape), pointer);
  tensor.buffer_ = std::make_shared<BorrowedBuffer>(held->space, pointer, tensor.byte_size(), held);
  return tensor;
}

std::int64_t Tensor::size() const {
  std::int64_t count = buffer_ == nullptr ? 0 : 1;
  for (const std::int64_t extent : shape_) {
    count *= extent;
  }
  return count;
}

std::size_t Tensor::byte_size() const {
  return storage_size(dtype_, size());
}

bool Tensor::is_contiguous() const {
  if (size() == 0) {
    return true;
  }
  std::int64_t expected = 1;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    if (shape_[axis] != 1 && strides_[axis] != expected) {
      return false;
    }
    expected *= shape_[axis];
  }
  const int bits = bit_width(dtype_);
  if (bits < 8) {
    return offset_ * bits % 8 == 0;
  }
  return buffer_->is_lazy() ||
         reinterpret_cast<std::uintptr_t>(buffer_->address()) % std::min(bits / 8, 8) == 0;
}

Tensor Tensor::contiguous() const {
  return is_contiguous() ? *this : clone();
}

Tensor Tensor::clone() const {
  if (buffer_ == nullptr) {
    return {};
  }
  Tensor copy = uninitialized(dtype_, shape_);
  copy_elements(*this, copy);
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size()) {
    fail<InputError>("cannot reshape {} to {}", bracketed(shape_), bracketed(shape));
  }
  if (std::optional<Strides> strides = reshape_strides(shape_, strides_, shape)) {
    return strided_view(*this, 0, std::move(shape), std::move(*strides));
  }
  Strides strides = dense_strides(shape);
  return strided_view(clone(), 0, std::move(shape), std::move(strides));
}

std::string_view Tensor::location() const {
  return (buffer_ == nullptr ? host_memory() : buffer_->space()).name();
}

void* Tensor::pointer() const {
  return buffer_ == nullptr
             ? nullptr
             : static_cast<std::byte*>(buffer_->address()) + ((offset_ * bit_width(dtype_)) >> 3);
}

std::byte* Tensor::bytes() const {
  if (buffer_ != nullptr && !buffer_->space().is_host()) {
    fail<InputError>("the tensor is in {} memory, not on the host", location());
  }
  return static_cast<std::byte*>(pointer());
}

void* Tensor::checked_data(DType expected) const {
  if (dtype_ != expected) {
    fail<InputError>("expected a tensor of {}, found {}", expected, dtype_);
  }
  if (!is_contiguous()) {
    fail<InputError>("the tensor is not contiguous; call contiguous() first");
  }
  return bytes();
}

void Tensor::check_count(std::size_t count) const {
  if (count != static_cast<std::size_t>(size())) {
    fail<InputError>("expected {} values for shape {}, found {}", size(), bracketed(shape_), count);
  }
}

}  // namespace offramp
