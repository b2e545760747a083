// Takes the place of device/modules.cpp: a browser loads no libraries.

#include "device/modules.hpp"

#include "backends/webnn/backend.hpp"

namespace offramp::device {

const Backend* load_module(const std::string& name) {
  return name == "webnn" ? &webnn::backend() : nullptr;
}

std::string why_missing(const std::string& /*name*/) {
  return "the browser build has only the back ends cpu, webnn and reference";
}

}  // namespace offramp::device
