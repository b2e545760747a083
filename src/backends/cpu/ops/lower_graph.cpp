#include "backends/cpu/ops/lower_graph.hpp"

#include "backends/cpu/ops/conv_chain.hpp"
#include "backends/cpu/ops/fused.hpp"
#include "backends/cpu/ops/rewrites.hpp"
#include "ir/rewrite.hpp"

namespace offramp::cpu {
namespace {

ir::Patch lower_node(ir::Builder& builder, const ir::Node& node, const Target& target,
                     WeightStore& weights) {
  const ir::Graph& graph = builder.graph();
  const std::vector<const ir::Node*> chain = find_conv_chain(graph, node);
  if (node.op.is<Lowered>() || (!chain.empty() && chain.back() != &node)) {
    return std::nullopt;
  }
  PlanFunction plan;
  ir::ValueIds inputs;
  if (chain.empty()) {
    Lowering lowering(graph, node, target, weights);
    plan = lowering.lower();
    inputs = lowering.inputs();
  } else {
    std::vector<Lowering> stages;
    stages.reserve(chain.size());
    for (const ir::Node* stage : chain) {
      stages.emplace_back(graph, *stage, target, weights);
    }
    plan = lower_conv_chain(stages, inputs);
  }
  if (!plan) {
    return std::nullopt;
  }
  return ir::ValueIds{builder.add(Lowered{std::move(plan), graph.type(node.output())}, inputs)};
}

}  // namespace

void lower_graph(ir::Graph& graph, const Target& target, WeightStore& weights) {
  avoid_memory_passes(graph);
  fuse(graph, target);
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return lower_node(builder, node, target, weights);
  });
}

}  // namespace offramp::cpu
