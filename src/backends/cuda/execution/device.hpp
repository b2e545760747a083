#pragma once

#include <cstddef>
#include <optional>

#include "device/backend.hpp"

namespace offramp::cuda {

const device::Backend& backend();

/// As `Backend::open`, but every step takes its route number `route` instead of the fastest.
std::shared_ptr<device::Device> open_with_route(const device::DeviceConfig& config,
                                                std::optional<std::size_t> route);

}  // namespace offramp::cuda
