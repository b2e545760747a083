#pragma once

#include <array>
#include <string>
#include <string_view>

#include "device/backend.hpp"

namespace offramp {

/// The back ends that are modules, in the order in which "auto" prefers them.
constexpr auto module_names = std::to_array<std::string_view>(
    {"cuda", "cann", "hiai", "timvx", "vulkan", "opencl", "openvino", "webnn", "halide"});

/// Not for "reference", which has no back end. Throws a DeviceError that says what is missing.
const device::Backend& find_backend(const std::string& name);

/// Up to `most` of `units`, which is not empty, that pass the back end's check. If none does,
/// throws the DeviceError of the first.
std::vector<device::Unit> working_units(const device::Backend& backend,
                                        const std::vector<device::Unit>& units, std::size_t most);

}  // namespace offramp
