#pragma once

#include <filesystem>
#include <memory>

#include "formats/external_files.hpp"
#include "formats/onnx/file/file_image.hpp"
#include "formats/onnx/file/message.hpp"
#include "offramp/tensor.hpp"

namespace offramp::onnx {

/// The bytes of a model or tensor, and where to find its external data.
class Origin {
 public:
  explicit Origin(const std::filesystem::path& path);
  Origin(std::shared_ptr<Buffer> bytes, formats::ExternalFiles external);

  /// Texts that are parsed point into these.
  const std::shared_ptr<Buffer>& bytes() const { return bytes_; }
  Message message() const;
  /// The first few thousand bytes.
  std::string_view head() const;
  /// Throws if what has been parsed may be of several versions of the file.
  void require_unchanged() const;

  /// The tensor at `Message::place`. A large one stays in its file until it is needed.
  Tensor tensor_at(std::string_view place, DType dtype, const Shape& shape) const;
  Tensor external_tensor(std::string_view location, std::size_t offset, DType dtype,
                         const Shape& shape);

 private:
  const std::shared_ptr<const InputFile>& external_file(std::string_view location);

  /// Null for bytes in memory.
  std::shared_ptr<FileImage> image_;
  std::shared_ptr<Buffer> bytes_;
  std::filesystem::path path_;
  formats::ExternalFiles given_;
  std::map<std::string, std::shared_ptr<const InputFile>, std::less<>> opened_;
};

}  // namespace offramp::onnx
