#include "platform/file.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "offramp/error.hpp"

namespace offramp {

std::string read_whole_file(const std::filesystem::path& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw InputError("cannot read it: " + std::generic_category().message(errno));
  }
  return bytes;
}

bool may_execute(const std::filesystem::path& path) {
  return access(path.c_str(), X_OK) == 0;
}

bool may_read_and_write(const std::filesystem::path& path) {
  return access(path.c_str(), R_OK | W_OK) == 0;
}

}  // namespace offramp
