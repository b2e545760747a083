#pragma once

#include <array>
#include <string>
#include <string_view>

#include "runtime/backend.hpp"

namespace offramp {

/// The back ends that are modules, in the order in which "auto" prefers them.
constexpr auto module_names = std::to_array<std::string_view>(
    {"cuda", "cann", "hiai", "timvx", "vulkan", "opencl", "openvino", "webnn", "halide"});

/// Not for "reference", which has no back end. Throws a DeviceError that says what is missing.
const runtime::Backend& find_backend(const std::string& name);

}  // namespace offramp
