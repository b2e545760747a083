#pragma once

#include <cstddef>
#include <optional>

#include "device/backend.hpp"

namespace offramp::cuda {

const runtime::Backend& backend();

/// As `Backend::open`, but every step takes its route number `route` instead of the fastest.
std::shared_ptr<runtime::Device> open_with_route(const runtime::DeviceConfig& config,
                                                 std::optional<std::size_t> route);

}  // namespace offramp::cuda
