#pragma once

#include "toolkits/gpu/host/plan_builder.hpp"
#include "toolkits/gpu/shader/launch.hpp"

// From graphs to plans, in which the code of a route is a Launch.

namespace offramp::shader {

/// Whether the node dequantises weights of less than a byte, which only a MatMul reads as they are.
bool unpacks_weights(const ir::Graph& graph, const ir::Node& node);

/// See `device::Device::refusal`.
std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node,
                                   const Capabilities& capabilities);

/// Fuses a graph of accepted nodes.
gpu::FusedGraph prepare(ir::Graph accepted, Precision precision, const Capabilities& capabilities);

/// The plan reads constants that have yet to be flushed, and refers to `capabilities`.
gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                gpu::Constants& constants, const Capabilities& capabilities,
                ThreadPool* pool = nullptr);

}  // namespace offramp::shader
