#pragma once

#include "backends/webnn/browser.hpp"
#include "toolkits/whole_graph/device.hpp"

namespace offramp::webnn {

/// Has the browser build what a `Target` recorded of `graph`. Throws a CompileError.
std::unique_ptr<whole_graph::Compiled> build_graph(const ir::Graph& graph, int context,
                                                   Json recording);

}  // namespace offramp::webnn
