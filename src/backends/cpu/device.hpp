#pragma once

#include <memory>
#include <string>

#include "backends/cpu/engine/target.hpp"
#include "device/device.hpp"

namespace offramp::cpu {

/// A device that runs on `target`, with a thread pool of its own.
std::shared_ptr<device::Device> make_device(std::string name, const Processor& target);

}  // namespace offramp::cpu
