#pragma once

#include "backends/halide/lowering/schedule.hpp"
#include "toolkits/gpu/host/plan_builder.hpp"

namespace offramp::halide {

/// One pipeline.
struct Step {
  std::string name;
  ir::Sources sources;
  gpu::Kernel kernel;
};

/// A partition at one shape.
struct Plan : gpu::Places {
  std::vector<Step> steps;
};

/// See `device::Device::refusal`.
std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node);

/// The plan reads constants that have yet to be flushed.
Plan lower(const gpu::Partition& partition, const Bindings& bindings, gpu::Constants& constants,
           const Machine& machine);

}  // namespace offramp::halide
