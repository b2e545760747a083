#pragma once

#include <nlohmann/json.hpp>

// WebNN's own objects stay in JavaScript, in web/src/webnn.ts. This side sends it requests, so that
// no JavaScript exception ever unwinds through C++.

namespace offramp::webnn {

using Json = nlohmann::ordered_json;

/// Suspends the WebAssembly stack until the answer is there. Throws a DeviceError with the
/// browser's message, which is a RunRefusal if the request's context is lost.
Json ask_browser(std::string_view verb, Json request = Json::object());

/// Destroys a built graph and its tensors, without suspending.
void release_graph(int id) noexcept;

/// JSON has no infinities and no NaN, so those go as text.
Json number(double value);

/// Memory that JavaScript may read or write while it answers.
Json block_at(const void* address, std::size_t bytes);

}  // namespace offramp::webnn
