#include "device/backend.hpp"

extern "C" OFFRAMP_API const offramp::device::ModuleEntry* offramp_backend_module() {
  static constexpr offramp::device::ModuleEntry entry{OFFRAMP_VERSION "+0123456789abcdef", nullptr};
  return &entry;
}
