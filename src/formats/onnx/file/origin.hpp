#pragma once

#include <filesystem>
#include <memory>

#include "formats/external_files.hpp"
#include "formats/model_bytes.hpp"
#include "formats/onnx/file/message.hpp"

namespace offramp::onnx {

/// The bytes of a model or tensor, and where to find its external data.
class Origin : public formats::ModelBytes {
 public:
  explicit Origin(const std::filesystem::path& path);
  Origin(std::shared_ptr<Buffer> bytes, formats::ExternalFiles external);

  Message message() const { return Message(unread(), image()); }
  Tensor external_tensor(std::string_view location, std::size_t offset, DType dtype,
                         const Shape& shape);

 private:
  const std::shared_ptr<const InputFile>& external_file(std::string_view location);

  std::filesystem::path path_;
  formats::ExternalFiles given_;
  std::map<std::string, std::shared_ptr<const InputFile>, std::less<>> opened_;
};

}  // namespace offramp::onnx
