#pragma once

#include "toolkits/gpu/shader/device.hpp"

namespace offramp::opencl {

const shader::Backend& backend();

}  // namespace offramp::opencl
