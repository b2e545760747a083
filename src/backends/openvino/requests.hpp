#pragma once

#include "backends/openvino/core.hpp"
#include "toolkits/whole_graph/device.hpp"

namespace offramp::openvino {

/// A port of a compiled model, and the type that the caller's memory has.
struct Binding {
  Owned<ov_output_const_port_t> port;
  ir::Type type;
};

/// Runs a compiled model on the caller's memory, without copies, through a pool of requests. Throws
/// a CompileError if a port is not of the type expected.
std::unique_ptr<whole_graph::Compiled> make_requests(const Core& core, CompiledModel model,
                                                     std::vector<Binding> inputs,
                                                     std::vector<Binding> outputs);

}  // namespace offramp::openvino
