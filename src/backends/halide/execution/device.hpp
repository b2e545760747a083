#pragma once

#include "device/backend.hpp"

namespace offramp::halide {

const runtime::Backend& backend();

}  // namespace offramp::halide
