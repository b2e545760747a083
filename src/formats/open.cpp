#include "formats/open.hpp"

#include "formats/onnx/document.hpp"
#include "formats/onnx/file/external_locations.hpp"
#include "formats/openvino_ir.hpp"

namespace offramp::formats {

DocumentPtr open(const ModelSource& source, const Limits& limits) {
  return onnx::as_document(onnx::read_source(source, limits));
}

DocumentPtr open_in_place(std::shared_ptr<Buffer> bytes, const ExternalFiles& external,
                          const Limits& limits) {
  return onnx::as_document(onnx::parse_model(std::move(bytes), limits, external));
}

std::set<std::string> weight_locations(const std::filesystem::path& model) {
  if (is_openvino_ir(model)) {
    return {model.filename().replace_extension(".bin").string()};
  }
  return onnx::external_locations(model);
}

}  // namespace offramp::formats
