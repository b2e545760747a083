#pragma once

#include "device/device.hpp"

namespace offramp::testing {

/// The same device, but each kernel writes to poisoned memory between guard bytes. An element that
/// it leaves unwritten reads as NaN or -1, and a write out of bounds is a DeviceError.
///
/// The test device is returned as it is: it poisons its own memory, and must stay asynchronous.
std::shared_ptr<device::Device> guarded(std::shared_ptr<device::Device> device);

}  // namespace offramp::testing
