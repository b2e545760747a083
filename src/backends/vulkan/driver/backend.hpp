#pragma once

#include "backends/vulkan/driver/gpu.hpp"
#include "toolkits/gpu/shader/device.hpp"

namespace offramp::vulkan {

inline const shader::Backend& backend() {
  return shader::backend_of<Gpu, adapters>();
}

}  // namespace offramp::vulkan
