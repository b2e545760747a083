#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace offramp {

class Graph;

/// Where a model comes from. It only refers to bytes and graphs, so use it as an argument alone.
struct ModelSource {
  /// Once `load` returns, nothing done to the model's files affects a run.
  ModelSource(std::filesystem::path path) : content(std::move(path)) {}
  ModelSource(const std::string& path) : content(path) {}
  ModelSource(const char* path) : content(path) {}
  /// The bytes are copied. The model cannot refer to external data.
  ModelSource(std::span<const std::byte> bytes) : content(bytes) {}
  ModelSource(const std::vector<std::byte>& bytes) : content(std::span(bytes)) {}
  ModelSource(const Graph& graph) : content(&graph) {}

  std::variant<std::filesystem::path, std::span<const std::byte>, const Graph*> content;
};

}  // namespace offramp
