#include "backends/vulkan/driver/backend.hpp"

OFFRAMP_BACKEND_MODULE([]() -> const offramp::device::Backend& {
  return offramp::vulkan::backend();
})
