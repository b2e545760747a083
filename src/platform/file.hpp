#pragma once

#include <filesystem>
#include <string>

namespace offramp::io {

/// Throws an InputError that gives the system's reason; the caller adds the file's name.
std::string read_file(const std::filesystem::path& path);

}  // namespace offramp::io
