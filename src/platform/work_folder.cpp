#include "platform/work_folder.hpp"

#include <cstdio>
#include <cstdlib>

#include "device/device.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void fail_to(std::string_view verb, const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail<device::CompileError>("cannot {} '{}': {}", verb, path.string(), cause);
}

}  // namespace

WorkFolder::WorkFolder() {
  const char* root = secure_getenv("TMPDIR");
  std::string name =
      fmt::format("{}/offramp-XXXXXX", root != nullptr && *root != 0 ? root : "/tmp");
  if (mkdtemp(name.data()) == nullptr) {
    fail_to("make the folder", name);
  }
  path_ = std::filesystem::absolute(name);
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void WorkFolder::write(const std::string& name, std::string_view bytes) const {
  const File file(std::fopen((path_ / name).c_str(), "wbe"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0) {
    fail_to("write", path_ / name);
  }
}

std::string WorkFolder::read(const std::string& name) const {
  const File file(std::fopen((path_ / name).c_str(), "rbe"));
  std::string bytes(file ? std::filesystem::file_size(path_ / name) : 0, '\0');
  if (!file || std::fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) {
    fail_to("read", path_ / name);
  }
  return bytes;
}

}  // namespace offramp
