#include "api/foreign_model.hpp"

#include "api/backends.hpp"
#include "api/environment.hpp"
#include "formats/openvino_ir.hpp"
#include "support/fail.hpp"

namespace offramp {

ForeignModel read_openvino_ir(const ModelSource& source, Options options) {
  if (options.devices == std::vector<std::string>{"auto"}) {
    options.devices = {"openvino"};
  }
  const std::string first = options.devices.empty() ? "" : options.devices.front();
  if (first.substr(0, first.find(':')) != "openvino") {
    fail<UnsupportedError>(
        "a model in OpenVINO's format needs openvino as its first device, not '{}'", first);
  }
  if (!options.preprocess.empty()) {
    throw UnsupportedError("preprocessing can be added only to ONNX models");
  }
  // No other device can take over, so a failure must show as what it is.
  options.devices = {first};
  options.fallback = Fallback::Forbid;
  options.optimize = false;
  const std::shared_ptr<runtime::Environment> environment = make_environment(options);
  environment->simplify = nullptr;
  return {environment, formats::openvino_ir_document(
                           find_backend("openvino")
                               .read_own_format(*environment->devices.front(),
                                                std::get<std::filesystem::path>(source.content),
                                                options.shapes))};
}

}  // namespace offramp
