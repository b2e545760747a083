#pragma once

#include "device/backend.hpp"

namespace offramp::cpu {

/// The one back end that is linked into the library. What its kernels decline runs on the reference
/// evaluators.
const device::Backend& backend();

}  // namespace offramp::cpu
