#pragma once

#include <filesystem>
#include <string>

namespace offramp {

/// Throws an InputError that gives the system's reason; the caller adds the file's name.
std::string read_whole_file(const std::filesystem::path& path);

/// Whether the file exists, and this process has the right.
bool may_execute(const std::filesystem::path& path);
bool may_read_and_write(const std::filesystem::path& path);

}  // namespace offramp
