#include "device/modules.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>

#include "platform/fork.hpp"
#include "platform/shared_library.hpp"
#include "support/fail.hpp"

namespace offramp::device {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> search_path() {
  std::vector<fs::path> folders;
  const char* setting = secure_getenv("OFFRAMP_MODULE_PATH");
  for (std::string_view rest = setting == nullptr ? "" : setting; !rest.empty();) {
    const std::size_t length = std::min(rest.find(':'), rest.size());
    folders.emplace_back(rest.substr(0, length));
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  // The shared library, or a program that links it statically.
  static const fs::path own =
      file_of_code(reinterpret_cast<const void*>(&search_path)).parent_path();
  folders.push_back(own.filename() == "bin" ? own.parent_path() / "lib" : own);
  std::erase_if(folders, [](const fs::path& folder) { return folder.empty(); });
  return folders;
}

const Backend& open_module(const fs::path& file) {
  std::string error;
  const auto library = SharedLibrary::try_open(file, SharedLibrary::Binding::Now, error);
  if (!library) {
    fail<DeviceError>("its module does not load: {}", error);
  }
  const auto entry =
      reinterpret_cast<const ModuleEntry* (*)()>(library->try_find("offramp_backend_module"));
  if (entry == nullptr) {
    fail<DeviceError>("{} is not an Offramp module", file.string());
  }
  if (std::string_view(entry()->build_id) != build_id()) {
    fail<DeviceError>("{}: expected a module of Offramp {}, found {}", file.string(), build_id(),
                      entry()->build_id);
  }
  return entry()->backend();
}

/// The threads and locks of a driver that was started before a fork are lost in the child.
void refuse_after_fork() {
  static const unsigned started_in = process_generation();
  if (started_in != process_generation()) {
    throw DeviceError(
        "this process is a fork of one that had looked for devices, and only the CPU survives a "
        "fork; start the process by spawning it");
  }
}

}  // namespace

const Backend* load_module(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, const Backend*> loaded;

  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    return nullptr;
  }
  refuse_after_fork();
  const std::scoped_lock lock(mutex);
  if (const auto found = loaded.find(name); found != loaded.end()) {
    return found->second;
  }
  for (const fs::path& folder : search_path()) {
    const fs::path file = folder / fmt::format("libofframp_{}.so", name);
    if (std::error_code error; fs::exists(file, error)) {
      const Backend& backend = open_module(file);
      return loaded[name] = &backend;
    }
  }
  return nullptr;
}

std::string why_missing(const std::string& name) {
  return fmt::format("this build of Offramp has no {0} back end (libofframp_{0}.so is missing)",
                     name);
}

}  // namespace offramp::device
