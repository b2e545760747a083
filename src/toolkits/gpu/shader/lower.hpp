#pragma once

#include <functional>

#include "toolkits/gpu/host/plan_builder.hpp"
#include "toolkits/gpu/shader/launch.hpp"

// From graphs to Plans.

namespace offramp::shader {

/// One way to do a step.
struct Route {
  /// May be empty.
  std::string name;
  /// Most routes are never taken, so their code is printed on demand.
  std::function<Launch()> launch;
};

struct Step {
  std::string name;
  ir::Sources sources;
  /// The most promising first.
  std::vector<Route> routes;
};

/// A partition at one shape, before any code is compiled or any route chosen.
struct Plan : gpu::Places {
  std::vector<Step> steps;
};

/// See `device::Device::refusal`.
std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node,
                                   const Capabilities& capabilities);

/// Fuses a graph of accepted nodes.
gpu::Partition prepare(ir::Graph accepted, Precision precision, const Capabilities& capabilities);

/// The plan reads constants that have yet to be flushed, and refers to `capabilities`.
Plan lower(const gpu::Partition& partition, const Bindings& bindings, gpu::Constants& constants,
           const Capabilities& capabilities);

}  // namespace offramp::shader
