#include "backends/cuda/nvidia/library.hpp"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <vector>

#include "support/fail.hpp"

namespace offramp::cuda {
namespace {

void add_matches(const std::string& pattern, std::vector<std::string>& paths) {
  glob_t found{};
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
}

/// The site-packages folder that this module was installed in, if any.
std::string own_site_packages() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&own_site_packages), &info) == 0) {
    return {};
  }
  const std::string path = info.dli_fname;
  const std::string_view marker = "-packages/";
  const std::size_t at = path.rfind(marker);
  return at == std::string::npos ? "" : path.substr(0, at + marker.size());
}

/// Pip's copies come first. PyTorch needs its own, and would be handed whichever is already loaded.
std::vector<std::string> candidates(const std::string& file) {
  std::vector<std::string> paths;
  if (const std::string site = own_site_packages(); !site.empty()) {
    add_matches(fmt::format("{}nvidia/*/lib/{}", site, file), paths);
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(variable)) {
      add_matches(fmt::format("{}/lib/python*/site-packages/nvidia/*/lib/{}", prefix, file), paths);
    }
  }
  paths.push_back(file);
  if (const char* toolkit = std::getenv("CUDA_HOME")) {
    add_matches(fmt::format("{}/lib*/{}", toolkit, file), paths);
  }
  add_matches("/usr/local/cuda/lib*/" + file, paths);
  return paths;
}

}  // namespace

Library::Library(std::string file, const std::string& if_missing)
    : file_(std::move(file)), handle_(dlopen(file_.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
  if (handle_ != nullptr) {
    return;
  }
  std::string first_error;
  for (const std::string& path : candidates(file_)) {
    handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) {
      return;
    }
    if (const char* error = dlerror(); error != nullptr && first_error.empty()) {
      first_error = error;
    }
  }
  fail<DeviceError>("{} ({})", if_missing, first_error);
}

void* Library::find(const char* function) const {
  void* address = dlsym(handle_, function);
  if (address == nullptr) {
    fail<DeviceError>("{} is too old: it has no function {}", file_, function);
  }
  return address;
}

}  // namespace offramp::cuda
