#pragma once

#include <functional>

#include "device/disk_cache.hpp"
#include "toolkits/whole_graph/device.hpp"

namespace offramp::whole_graph {

/// For vendors that compile to bytes and load those. Bytes in the cache that no longer load are
/// compiled again. `load` throws a DeviceError, which for new bytes becomes a CompileError.
std::unique_ptr<Compiled> load_or_compile(
    const device::DiskCache& cache, const std::string& key,
    const std::function<std::string()>& compile,
    const std::function<std::unique_ptr<Compiled>(std::string)>& load);

}  // namespace offramp::whole_graph
