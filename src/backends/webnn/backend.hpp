#pragma once

#include "device/backend.hpp"

namespace offramp::webnn {

const device::Backend& backend();

}  // namespace offramp::webnn
