#pragma once

#include <HalideRuntime.h>

#include <variant>

#include "device/device.hpp"

namespace offramp::halide {

/// The memory of the OpenCL device that Halide's runtime picks. Throws a DeviceError if there is
/// none.
MemorySpace& gpu_memory();

/// Points `buffer` at a region in either memory, and returns the offset in bytes that the pipeline
/// has yet to add.
std::size_t point_at(halide_buffer_t& buffer, device::Region region);

/// Each side is a region in either memory, or an address on the host.
using Bytes = std::variant<const std::byte*, device::Region>;
void copy_bytes(Bytes from, Bytes to, std::size_t count);

/// Waits for the device that holds the buffer.
void finish_work(const Buffer& buffer);

}  // namespace offramp::halide
