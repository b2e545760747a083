#pragma once

#include "backends/halide/lowering/schedule.hpp"
#include "toolkits/gpu/host/plan_builder.hpp"

namespace offramp::halide {

/// The code of a route: one pipeline.
struct ScheduledKernel {
  gpu::Kernel kernel;
  Schedule schedule;
};

/// See `device::Device::refusal`.
std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node);

/// The plan reads constants that have yet to be flushed.
gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                gpu::Constants& constants, const Machine& machine,
                const ScheduleOverrides& overrides);

}  // namespace offramp::halide
