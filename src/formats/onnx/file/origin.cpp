#include "formats/onnx/file/origin.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"
#include "tensor/file_buffer.hpp"
#include "tensor/storage.hpp"

namespace offramp::onnx {
namespace {

/// Tensors up to this size are read at once, and kept.
constexpr std::size_t small_tensor_bytes = 4096;

std::size_t raw_size(DType dtype, const Shape& shape) {
  if (dtype == DType::String) {
    fail<ModelError>("a tensor of {} cannot be stored as raw bytes", dtype);
  }
  return storage_size(dtype, element_count(shape));
}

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

void require_relative(std::string_view location) {
  const std::filesystem::path path(location);
  const bool climbs = contains(path, "..");
  if (path.empty() || path.has_root_path() || climbs ||
      location.find('\0') != std::string_view::npos) {
    fail<ModelError>("external data must lie in the model's folder, but its location is '{}'",
                     location.substr(0, location.find('\0')));
  }
}

}  // namespace

Origin::Origin(const std::filesystem::path& path)
    : image_(std::make_shared<FileImage>(std::make_shared<const InputFile>(path))),
      bytes_(image_),
      path_(path) {}

Origin::Origin(std::shared_ptr<Buffer> bytes, formats::ExternalFiles external)
    : bytes_(std::move(bytes)), given_(std::move(external)) {}

Message Origin::message() const {
  return image_ ? Message(image_->unread(), image_.get()) : Message(text_of(*bytes_));
}

std::string_view Origin::head() const {
  constexpr std::size_t length = 4096;
  return image_ ? image_->read(image_->unread().substr(0, length))
                : text_of(*bytes_).substr(0, length);
}

void Origin::require_unchanged() const {
  if (image_) {
    image_->file()->require_unchanged();
  }
}

Tensor Origin::tensor_at(std::string_view place, DType dtype, const Shape& shape) const {
  if (!image_) {
    return offramp::tensor_at(bytes_, place.data() - text_of(*bytes_).data(), dtype, shape);
  }
  if (place.size() > small_tensor_bytes) {
    return tensor_in_file(image_->file(), place.data() - image_->unread().data(), dtype, shape);
  }
  const std::shared_ptr<Buffer> copy = host_memory().allocate(place.size());
  std::ranges::copy(image_->read(place), static_cast<char*>(copy->address()));
  return offramp::tensor_at(copy, 0, dtype, shape);
}

Tensor Origin::external_tensor(std::string_view location, std::size_t offset, DType dtype,
                               const Shape& shape) {
  require_relative(location);
  try {
    const auto given = given_.find(location);
    return given != given_.end() ? offramp::tensor_at(given->second, offset, dtype, shape)
                                 : tensor_in_file(external_file(location), offset, dtype, shape);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("external data file '{}'", location));
  }
}

const std::shared_ptr<const InputFile>& Origin::external_file(std::string_view location) {
  if (const auto found = opened_.find(location); found != opened_.end()) {
    return found->second;
  }
  if (!image_) {
#ifdef __EMSCRIPTEN__
    fail<ModelError>("it is missing; give its bytes in the option external_data");
#else
    fail<ModelError>("a model given as bytes has no folder to find it in; load it by its path");
#endif
  }
  const std::optional<std::filesystem::path> path = find_beside_model(path_, location);
  if (!path) {
    fail<ModelError>("it is missing; it belongs beside the model, at '{}'",
                     (path_.parent_path() / location).string());
  }
  auto file = std::make_shared<const InputFile>(*path);
  if (file->size() < 1024 && file->contents().starts_with("version https://git-lfs")) {
    fail<ModelError>("it is a Git LFS pointer, not the data; run 'git lfs pull'");
  }
  return opened_[std::string(location)] = std::move(file);
}

}  // namespace offramp::onnx
