#pragma once

#include <string>

namespace offramp::cuda {

/// Such as 13000. Loads NVRTC, or throws a DeviceError that says it is missing.
int nvrtc_version();

/// Compiles source that may include the files in device/, for a compute capability such as 90.
/// Gives what the driver loads, or throws a CompileError. Needs no driver, and is thread-safe.
std::string compile_kernel(const std::string& source, int architecture);

/// An empty kernel, as `compile_kernel` gives it. It shows that NVRTC knows the architecture and
/// has all its parts, so it is compiled once in each process and never taken from the disk.
const std::string& probe_kernel(int architecture);

/// Everything but the source that the result of `compile_kernel` depends on.
std::string compiler_signature(int architecture);

}  // namespace offramp::cuda
