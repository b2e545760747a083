#include "platform/shared_library.hpp"

#include <dlfcn.h>

#include "support/fail.hpp"

namespace offramp {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates,
                             const std::string& if_missing) {
  std::string first_error;
  for (const std::string& path : candidates) {
    std::string error;
    if (std::optional<SharedLibrary> library = try_open(path, Binding::Lazy, error)) {
      *this = std::move(*library);
      return;
    }
    if (first_error.empty()) {
      first_error = error;
    }
  }
  fail<DeviceError>("{} ({})", if_missing, first_error);
}

std::optional<SharedLibrary> SharedLibrary::try_open(const std::string& path, Binding binding,
                                                     std::string& error) {
  if (void* handle =
          dlopen(path.c_str(), (binding == Binding::Now ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL)) {
    return SharedLibrary(path, handle);
  }
  const char* reason = dlerror();
  error = reason != nullptr ? reason : "";
  return std::nullopt;
}

std::optional<SharedLibrary> SharedLibrary::if_loaded(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle != nullptr ? std::optional(SharedLibrary(name, handle)) : std::nullopt;
}

void* SharedLibrary::find(const char* function) const {
  void* address = try_find(function);
  if (address == nullptr) {
    fail<DeviceError>("{} is too old: it has no function {}", path_, function);
  }
  return address;
}

void* SharedLibrary::try_find(const char* function) const {
  return dlsym(handle_, function);
}

std::filesystem::path file_of_code(const void* address) {
  Dl_info info{};
  if (dladdr(address, &info) == 0) {
    return {};
  }
  // A program goes by the name that it was started with, which need not be a path.
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(info.dli_fname, error);
  return error ? std::filesystem::canonical("/proc/self/exe", error) : file;
}

}  // namespace offramp
