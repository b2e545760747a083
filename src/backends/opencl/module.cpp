#include "backends/opencl/driver/backend.hpp"

OFFRAMP_BACKEND_MODULE([]() -> const offramp::device::Backend& {
  return offramp::opencl::backend();
})
