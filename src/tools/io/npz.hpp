#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "offramp/tensor.hpp"

namespace offramp::io {

using Archive = std::vector<std::pair<std::string, Tensor>>;

/// NumPy's `.npz`, compressed or not. These throw an InputError; the caller adds the file's name.
/// A pickled entry is an error if it is `needed` or alone, and is otherwise left out with a
/// warning.
Archive read_npz(const std::filesystem::path& path, const std::vector<std::string>& needed = {});
/// If writing fails, an existing file is left whole.
void write_npz(const std::filesystem::path& path, const Archive& archive);

}  // namespace offramp::io
