#pragma once

#include "toolkits/gpu/host/queue.hpp"

namespace offramp::gpu {

/// A kernel that has its queue record the steps once for each set of addresses that it meets, and
/// replay them after that. Ports that are not aligned for vectors pass through copies in `memory`.
std::unique_ptr<device::Kernel> replay(CompiledSteps steps, Places places, MemorySpace& memory);

}  // namespace offramp::gpu
