#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace offramp::onnx {

/// The relative paths of a model's external data; none if the file is no model. It reads no
/// weights, so it costs little beside the load that follows.
std::set<std::string> external_locations(const std::filesystem::path& model);

}  // namespace offramp::onnx
