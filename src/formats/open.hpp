#pragma once

#include "formats/document.hpp"
#include "formats/external_files.hpp"

// Where a format is chosen. That is done by a model's first bytes, whatever its name.

namespace offramp::formats {

/// For the formats that need no device to be read. Of the options, the limits count and the
/// settings of formats. Throws a ModelError that says what is wrong; the caller adds the source's
/// name.
DocumentPtr open(const ModelSource& source, const Options& options);
/// The same, but null for ONNX, for the tools that edit ONNX's own structs.
DocumentPtr open_unless_onnx(const ModelSource& source, const Options& options);

/// As `open`, for bytes in host memory, which stay where they are.
DocumentPtr open_in_place(std::shared_ptr<Buffer> bytes, const ExternalFiles& external,
                          const Options& options);

/// Whether a key of `Options::options` is a format's, rather than a device's.
bool is_format_setting(std::string_view key);

/// The other files in which a model keeps weights, relative to its folder.
std::set<std::string> weight_locations(const std::filesystem::path& model);

}  // namespace offramp::formats
