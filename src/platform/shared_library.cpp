#include "platform/shared_library.hpp"

#include <dlfcn.h>

#include "support/fail.hpp"

namespace offramp {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates,
                             const std::string& if_missing) {
  std::string first_error;
  for (const std::string& path : candidates) {
    handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) {
      path_ = path;
      return;
    }
    if (const char* error = dlerror(); error != nullptr && first_error.empty()) {
      first_error = error;
    }
  }
  fail<DeviceError>("{} ({})", if_missing, first_error);
}

void* SharedLibrary::find(const char* function) const {
  void* address = dlsym(handle_, function);
  if (address == nullptr) {
    fail<DeviceError>("{} is too old: it has no function {}", path_, function);
  }
  return address;
}

}  // namespace offramp
