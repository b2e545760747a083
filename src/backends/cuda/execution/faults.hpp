#pragma once

#include <string>

#include "backends/cuda/device/parameters.cuh"

namespace offramp::cuda {

/// The number under which kernels report bad data in `place`, such as "node 'embed' (Gather)".
int fault_site(const std::string& place);

/// Throws an InputError if a kernel has filled in the record, which is cleared first.
void throw_if_faulted(FaultRecord& record);

}  // namespace offramp::cuda
