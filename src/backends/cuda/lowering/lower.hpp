#pragma once

#include <optional>
#include <string>

#include "backends/cuda/codegen/architecture.hpp"
#include "backends/cuda/lowering/plan.hpp"
#include "offramp/options.hpp"

// From graphs to Plans. Nothing under lowering/ or codegen/ needs a GPU or a driver.

namespace offramp::cuda {

using gpu::Constants;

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
gpu::Partition prepare(ir::Graph accepted, const Settings& settings);

/// As `gpu::find_lowering`, with the routes that only CUDA has.
std::variant<gpu::Lowering, std::string> find_lowering(const ir::Graph& graph,
                                                       const ir::Node& node);

/// The plan reads constants that have yet to be flushed.
Plan lower(const gpu::Partition& partition, const Bindings& bindings, Constants& constants,
           const Settings& settings);

}  // namespace offramp::cuda
