#pragma once

#include <memory>

#include "backends/cpu/engine/target.hpp"
#include "device/device.hpp"
#include "platform/thread_pool.hpp"

namespace offramp::cpu {

/// Fuses and lowers a partition and packs its weights. `target` and `pool` must outlive the result.
std::unique_ptr<device::Executable> compile_partition(ir::Graph graph, const Processor& target,
                                                      ThreadPool& pool);

}  // namespace offramp::cpu
