#pragma once

#include "device/backend.hpp"

namespace offramp::halide {

const device::Backend& backend();

}  // namespace offramp::halide
