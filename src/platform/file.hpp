#pragma once

#include <filesystem>
#include <string>

namespace offramp {

/// Throws an InputError that gives the system's reason; the caller adds the file's name.
std::string read_whole_file(const std::filesystem::path& path);

}  // namespace offramp
