#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "tensor/buffer.hpp"

namespace offramp::onnx {

/// Maps a regular file read-only. Throws a ModelError with the system's reason if it cannot.
std::shared_ptr<Buffer> map_file(const std::filesystem::path& path);

inline std::string_view text_of(const Buffer& buffer) {
  return {static_cast<const char*>(buffer.address()), buffer.size()};
}

}  // namespace offramp::onnx
