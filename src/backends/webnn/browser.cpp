#include "backends/webnn/browser.hpp"

#include <cmath>
#include <cstdlib>

#include "device/run_refusal.hpp"

// See web/imports.js.
extern "C" {
/// The reply is from malloc, or null if that failed.
char* webnn_ask(const char* request);
void webnn_release(int graph);
}

namespace offramp::webnn {

Json ask_browser(std::string_view verb, Json request) {
  request["verb"] = verb;
  const std::unique_ptr<char, decltype(&std::free)> text(webnn_ask(request.dump().c_str()),
                                                         &std::free);
  if (text == nullptr) {
    throw DeviceError("out of host memory");
  }
  Json reply = Json::parse(text.get());
  if (reply.contains("lost")) {
    throw device::RunRefusal("the browser's WebNN context was lost: " +
                             reply["lost"].get<std::string>());
  }
  if (reply.contains("error")) {
    throw DeviceError(reply["error"].get<std::string>());
  }
  return std::move(reply["value"]);
}

void release_graph(int id) noexcept {
  webnn_release(id);
}

Json number(double value) {
  if (std::isfinite(value)) {
    return value;
  }
  return {{"number", std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity"}};
}

Json block_at(const void* address, std::size_t bytes) {
  return {{"address", reinterpret_cast<std::uintptr_t>(address)}, {"bytes", bytes}};
}

}  // namespace offramp::webnn
