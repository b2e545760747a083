#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "formats/file_image.hpp"
#include "offramp/tensor.hpp"

namespace offramp::formats {

/// The bytes of a model, in a file or in memory. Of a file, only what is asked for is read.
class ModelBytes {
 public:
  explicit ModelBytes(const std::filesystem::path& path);
  explicit ModelBytes(std::shared_ptr<Buffer> bytes) : bytes_(std::move(bytes)) {}

  /// Texts that are parsed point into these.
  const std::shared_ptr<Buffer>& bytes() const { return bytes_; }
  /// Null for bytes in memory.
  const FileImage* image() const { return image_.get(); }

  /// Where all the bytes lie. Those of a file are zero until they are read.
  std::string_view unread() const;
  /// Reads a part of `unread()`, and returns it.
  std::string_view read(std::string_view part) const { return image_ ? image_->read(part) : part; }
  /// The first few thousand bytes.
  std::string_view head() const;
  /// Throws if what has been read may be of several versions of the file.
  void require_unchanged() const;

  /// The tensor that fills `place`, a part of `unread()`. A large one stays in its file until it is
  /// needed.
  Tensor tensor_at(std::string_view place, DType dtype, const Shape& shape) const;

 private:
  std::shared_ptr<FileImage> image_;
  std::shared_ptr<Buffer> bytes_;
};

/// Throws a ModelError if the tensor does not fit the file.
Tensor tensor_in_file(const std::shared_ptr<const InputFile>& file, std::size_t offset, DType dtype,
                      const Shape& shape);

}  // namespace offramp::formats
