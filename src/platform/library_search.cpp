#include "platform/library_search.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <sys/auxv.h>

#include <cstdlib>
#include <filesystem>

#include "support/format.hpp"

namespace offramp {
namespace {

/// Patterns for site-packages folders: the one that this module lies in, those of the running
/// program's and the active environment, the user's, and the system's.
std::vector<std::string> site_folders() {
  std::vector<std::string> folders;
  if (Dl_info info{}; dladdr(reinterpret_cast<void*>(&site_folders), &info) != 0) {
    const std::string_view path = info.dli_fname;
    constexpr std::string_view marker = "-packages/";
    if (const std::size_t at = path.rfind(marker); at != std::string_view::npos) {
      folders.emplace_back(path.substr(0, at + marker.size() - 1));
    }
  }
  const auto add_prefix = [&](const std::string& prefix) {
    folders.push_back(prefix + "/lib/python3*/*-packages");
  };
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the entry is the address of the program's path.
  if (const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN))) {
    if (const auto folder = std::filesystem::path(program).parent_path();
        folder.filename() == "bin") {
      add_prefix(folder / "..");
    }
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = secure_getenv(variable)) {
      add_prefix(prefix);
    }
  }
  if (const char* home = secure_getenv("HOME")) {
    add_prefix(std::string(home) + "/.local");
  }
  add_prefix("/usr/local");
  return folders;
}

}  // namespace

std::vector<std::string> matching_paths(const std::string& pattern) {
  std::vector<std::string> paths;
  glob_t found{};
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return paths;
}

std::vector<std::string> python_package_files(const std::string& pattern) {
  std::vector<std::string> paths;
  for (const std::string& folder : site_folders()) {
    const std::vector<std::string> more = matching_paths(fmt::format("{}/{}", folder, pattern));
    paths.insert(paths.end(), more.begin(), more.end());
  }
  return paths;
}

}  // namespace offramp
