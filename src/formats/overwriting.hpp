#pragma once

#include <filesystem>
#include <string_view>

#include "offramp/source.hpp"

// Keeps what a tool writes from taking the place of what it reads. Each function throws an
// InputError if `output` is such a file, under any name or through any link.

namespace offramp {

/// `role` says what `input` is, as in "the input file".
void refuse_to_overwrite(const std::filesystem::path& output, const std::filesystem::path& input,
                         std::string_view role);

/// For the files beside a model that hold its weights.
void refuse_to_overwrite_weights(const std::filesystem::path& output, const ModelSource& source);

/// For those and the model's own file.
void refuse_to_overwrite_model(const std::filesystem::path& output, const ModelSource& source);

}  // namespace offramp
