#pragma once

#include "toolkits/whole_graph/device.hpp"

namespace offramp::whole_graph {

/// A partition without open sizes is built at once, so that a failure shows at load.
std::unique_ptr<device::Executable> make_executable(const Device& device, ir::Graph partition);

}  // namespace offramp::whole_graph
