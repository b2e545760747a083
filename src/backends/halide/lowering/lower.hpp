#pragma once

#include "backends/halide/lowering/schedule.hpp"
#include "toolkits/gpu/host/plan_builder.hpp"

namespace offramp::halide {

/// One pipeline.
struct Step {
  std::string name;
  ir::Sources sources;
  kernelgen::Kernel kernel;
};

/// A partition at one shape.
struct Plan : kernelgen::Places {
  std::vector<Step> steps;
};

/// See `runtime::Device::refusal`.
std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node);

/// The plan reads constants that have yet to be flushed.
Plan lower(const kernelgen::Partition& partition, const Bindings& bindings,
           kernelgen::Constants& constants, const Machine& machine);

}  // namespace offramp::halide
