#pragma once

#include <memory>
#include <string>

#include "formats/onnx/import.hpp"
#include "offramp/model.hpp"

namespace offramp {

using FilePtr = std::shared_ptr<const onnx::ModelFile>;

FilePtr read_source(const ModelSource& source, const Limits& limits);

/// What errors about this model begin with.
std::string describe(const ModelSource& source);

/// Checks the custom ops, and the names of nodes, that the options give.
onnx::ImportOptions import_options(const onnx::ModelFile& file, const Options& options);

/// `load`, for bytes that stay where they are.
Model load_in_place(const std::shared_ptr<Buffer>& bytes, const onnx::ExternalFiles& external,
                    const Options& options);

/// `load`, for a file that the caller goes on using. All its weights stay in memory.
Model load_file(const FilePtr& file, const Options& options);

}  // namespace offramp
