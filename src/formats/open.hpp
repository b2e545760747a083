#pragma once

#include "formats/document.hpp"
#include "formats/external_files.hpp"

// Where a format is chosen.

namespace offramp::formats {

/// For the formats that need no device to be read. Throws a ModelError that says what is wrong; the
/// caller adds the source's name.
DocumentPtr open(const ModelSource& source, const Limits& limits);

/// The same for bytes in host memory, which stay where they are.
DocumentPtr open_in_place(std::shared_ptr<Buffer> bytes, const ExternalFiles& external,
                          const Limits& limits);

/// The other files in which a model keeps weights, relative to its folder.
std::set<std::string> weight_locations(const std::filesystem::path& model);

}  // namespace offramp::formats
