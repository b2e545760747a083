#pragma once

#include <optional>
#include <string>

#include "backends/cuda/codegen/architecture.hpp"
#include "backends/cuda/codegen/call.hpp"
#include "offramp/options.hpp"
#include "toolkits/gpu/host/plan_builder.hpp"

// From graphs to plans. Nothing under lowering/ or codegen/ needs a GPU or a driver.

namespace offramp::cuda {

using gpu::Route;

/// The code of a route. At most one of them is a library's, and each step has a route with none.
using Calls = std::vector<Call>;

struct Settings {
  Architecture architecture;
  Precision precision = Precision::Fp32;

  /// What a node that multiplies matrices of type `dtype` converts them to.
  DType factor_type(const ir::Node& node, DType dtype) const;
  bool allows_tf32(const ir::Node& node) const;
};

/// See `device::Device::refusal`.
std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node,
                                   const Settings& settings);

/// Fuses a graph of accepted nodes.
gpu::FusedGraph prepare(ir::Graph accepted, const Settings& settings);

/// The plan reads constants that have yet to be flushed.
gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                gpu::Constants& constants, const Settings& settings, ThreadPool* pool = nullptr);

}  // namespace offramp::cuda
