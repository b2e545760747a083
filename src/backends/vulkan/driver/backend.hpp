#pragma once

#include "toolkits/gpu/shader/device.hpp"

namespace offramp::vulkan {

const shader::Backend& backend();

}  // namespace offramp::vulkan
