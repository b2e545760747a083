#include "formats/model_bytes.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/file_buffer.hpp"
#include "tensor/storage.hpp"

namespace offramp::formats {
namespace {

/// Tensors up to this size are read at once, and kept.
constexpr std::size_t small_tensor_bytes = 4096;

std::size_t raw_size(DType dtype, const Shape& shape) {
  if (dtype == DType::String) {
    fail<ModelError>("a tensor of {} cannot be stored as raw bytes", dtype);
  }
  return storage_size(dtype, element_count(shape));
}

}  // namespace

Tensor tensor_in_file(const std::shared_ptr<const InputFile>& file, std::size_t offset, DType dtype,
                      const Shape& shape) {
  const std::size_t bytes = raw_size(dtype, shape);
  if (offset > file->size() || bytes > file->size() - offset) {
    fail<ModelError>("{}{} needs {} bytes at offset {}, but the data has only {} bytes", dtype,
                     bracketed(shape), bytes, offset, file->size());
  }
  Tensor tensor =
      Storage::make(file_buffer(file, offset, bytes), 0, dtype, shape, dense_strides(shape));
  if (bytes <= small_tensor_bytes) {
    pin(tensor);
  }
  return tensor;
}

ModelBytes::ModelBytes(const std::filesystem::path& path)
    : image_(std::make_shared<FileImage>(std::make_shared<const InputFile>(path))),
      bytes_(image_) {}

std::string_view ModelBytes::unread() const {
  return image_ ? image_->unread()
                : std::string_view(static_cast<const char*>(bytes_->address()), bytes_->size());
}

std::string_view ModelBytes::head() const {
  constexpr std::size_t length = 4096;
  return read(unread().substr(0, length));
}

void ModelBytes::require_unchanged() const {
  if (image_) {
    image_->file()->require_unchanged();
  }
}

Tensor ModelBytes::tensor_at(std::string_view place, DType dtype, const Shape& shape) const {
  const auto offset = static_cast<std::size_t>(place.data() - unread().data());
  if (!image_) {
    return offramp::tensor_at(bytes_, offset, dtype, shape);
  }
  if (place.size() > small_tensor_bytes) {
    return tensor_in_file(image_->file(), offset, dtype, shape);
  }
  const std::shared_ptr<Buffer> copy = host_memory().allocate(place.size());
  std::ranges::copy(read(place), static_cast<char*>(copy->address()));
  return offramp::tensor_at(copy, 0, dtype, shape);
}

}  // namespace offramp::formats
