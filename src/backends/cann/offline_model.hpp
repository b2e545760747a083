#pragma once

#include "backends/cann/ascend.hpp"
#include "toolkits/whole_graph/device.hpp"

namespace offramp::cann {

/// Loads what atc made of `graph` onto the chip, with a buffer for each port. Throws a DeviceError.
/// `context` must outlive the result.
std::unique_ptr<whole_graph::Compiled> load_offline_model(const Context& context, std::string bytes,
                                                          const ir::Graph& graph);

}  // namespace offramp::cann
