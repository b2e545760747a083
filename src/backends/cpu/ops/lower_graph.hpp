#pragma once

#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {

/// A node that is ready to be planned. It lacks the constant inputs that it has taken over.
struct Lowered {
  static constexpr std::string_view name = "CpuLowered";
  PlanFunction plan;
  ir::Types results;

  void fields(ir::Fields& /*fields*/) const {}
  ir::Types infer(ir::Inference& /*inference*/) const { return results; }
};

/// Fuses the graph, and leaves only Lowered nodes, views and Concats in it.
void lower_graph(ir::Graph& graph, const Processor& target, WeightStore& weights);

}  // namespace offramp::cpu
