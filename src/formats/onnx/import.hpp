#pragma once

#include <filesystem>
#include <memory>

#include "formats/declared_port.hpp"
#include "formats/external_files.hpp"
#include "formats/import_options.hpp"

namespace offramp::onnx {

/// A parsed ONNX file. Its weights stay where they lie in the file or the given bytes.
struct ModelFile;
using FilePtr = std::shared_ptr<const ModelFile>;

/// These throw a ModelError that says what is wrong; the caller adds the file's name.
FilePtr read_model(const std::filesystem::path& path, const Limits& limits);
/// `bytes` is host memory. With no folder to look in, external data must be among `external`.
FilePtr parse_model(std::shared_ptr<Buffer> bytes, const Limits& limits,
                    const formats::ExternalFiles& external = {});

std::vector<formats::DeclaredPort> declared_inputs(const ModelFile& model);
std::vector<formats::DeclaredPort> declared_outputs(const ModelFile& model);

/// As `Document::import`. Opsets end here.
ir::Graph import_model(const FilePtr& model, const formats::ImportOptions& options);

}  // namespace offramp::onnx
