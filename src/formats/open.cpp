#include "formats/open.hpp"

#include <algorithm>

#include "formats/onnx/document.hpp"
#include "formats/onnx/file/external_locations.hpp"
#include "formats/openvino_ir.hpp"
#include "formats/tflite/document.hpp"
#include "support/fail.hpp"

namespace offramp::formats {
namespace {

constexpr const char* signature_key = "tflite.signature";

DocumentPtr open_tflite(const ModelBytes& bytes, const Options& options) {
  const auto found = options.options.find(signature_key);
  return tflite::as_document(tflite::read_model(
      bytes, found == options.options.end() ? std::nullopt : std::optional(found->second),
      options.limits));
}

void refuse_signature(const Options& options) {
  if (options.options.contains(signature_key)) {
    fail<InputError>("the option {} is given, but this is no TFLite model", signature_key);
  }
}

}  // namespace

DocumentPtr open_unless_onnx(const ModelSource& source, const Options& options) {
  const auto* path = std::get_if<std::filesystem::path>(&source.content);
  if (path != nullptr && !is_openvino_ir(source)) {
    if (const ModelBytes file(*path); tflite::is_tflite(file.head())) {
      return open_tflite(file, options);
    }
  }
  const auto* bytes = std::get_if<std::span<const std::byte>>(&source.content);
  if (bytes != nullptr &&
      tflite::is_tflite({reinterpret_cast<const char*>(bytes->data()), bytes->size()})) {
    std::shared_ptr<Buffer> copy = host_memory().allocate(bytes->size());
    std::ranges::copy(*bytes, static_cast<std::byte*>(copy->address()));
    return open_tflite(ModelBytes(std::move(copy)), options);
  }
  refuse_signature(options);
  return nullptr;
}

DocumentPtr open(const ModelSource& source, const Options& options) {
  DocumentPtr document = open_unless_onnx(source, options);
  return document ? document : onnx::as_document(onnx::read_source(source, options.limits));
}

DocumentPtr open_in_place(std::shared_ptr<Buffer> bytes, const ExternalFiles& external,
                          const Options& options) {
  if (const ModelBytes whole(bytes); tflite::is_tflite(whole.head())) {
    return open_tflite(whole, options);
  }
  refuse_signature(options);
  return onnx::as_document(onnx::parse_model(std::move(bytes), options.limits, external));
}

bool is_format_setting(std::string_view key) {
  return key == signature_key;
}

std::set<std::string> weight_locations(const std::filesystem::path& model) {
  if (is_openvino_ir(model)) {
    return {model.filename().replace_extension(".bin").string()};
  }
  return onnx::external_locations(model);
}

}  // namespace offramp::formats
