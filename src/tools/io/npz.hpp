#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "offramp/tensor.hpp"

namespace offramp::io {

using Archive = std::vector<std::pair<std::string, Tensor>>;

/// NumPy's `.npz`, compressed or not. These throw an InputError; the caller adds the file's name.
Archive read_npz(const std::filesystem::path& path);
/// If writing fails, an existing file is left whole.
void write_npz(const std::filesystem::path& path, const Archive& archive);

}  // namespace offramp::io
