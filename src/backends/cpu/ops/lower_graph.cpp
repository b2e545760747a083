#include "backends/cpu/ops/lower_graph.hpp"

#include "backends/cpu/ops/channel_shuffle.hpp"
#include "backends/cpu/ops/conv_chain.hpp"
#include "backends/cpu/ops/conv_few_channels.hpp"
#include "backends/cpu/ops/conv_scaled.hpp"
#include "backends/cpu/ops/fused.hpp"
#include "backends/cpu/ops/merge_narrow_convs.hpp"
#include "backends/cpu/quantized/lower_quantized.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/rewrite.hpp"
#include "passes/nest_concats.hpp"
#include "passes/quantized/group.hpp"
#include "support/ranges.hpp"

namespace offramp::cpu {
namespace {

/// The multiplication before this convolution, if it was left for the convolution to do.
std::optional<ScaledConv> scaling_before(const ir::Graph& graph, const ir::Node& node) {
  const bool follows_formula =
      !node.inputs.empty() && graph.produced_by<ir::Elementwise>(node.inputs[0]) != nullptr;
  return follows_formula ? find_scaled_conv(graph, graph.producing_node(node.inputs[0]))
                         : std::nullopt;
}

/// Null for a view, and for a node that is lowered together with a later one.
PlanFunction lower_node(const ir::Graph& graph, const ir::Node& node, const Processor& target,
                        WeightStore& weights, ir::ValueIds& inputs) {
  if (node.op.is<Lowered>() || find_scaled_conv(graph, node)) {
    return nullptr;
  }
  Lowering lowering(graph, node, target, weights);
  if (const auto scaled = scaling_before(graph, node)) {
    return lower_scaled_conv(*scaled, lowering, inputs);
  }
  if (const auto chain = find_conv_chain(graph, node); !chain.empty()) {
    std::vector<Lowering> stages;
    stages.reserve(chain.size());
    for (const ir::Node* stage : chain) {
      stages.emplace_back(graph, *stage, target, weights);
    }
    return chain.back() == &node ? lower_conv_chain(stages, inputs) : nullptr;
  }
  PlanFunction plan = lowering.lower();
  inputs = lowering.inputs();
  return plan;
}

}  // namespace

void lower_graph(ir::Graph& graph, const Processor& target, WeightStore& weights) {
  const bool is_quantized = passes::has_quantization(graph);
  if (is_quantized) {
    move_quantization(graph);
  }
  lower_channel_shuffles(graph);
  merge_narrow_convs(graph, target);
  lower_narrow_convs(graph, target);
  passes::rejoin_slices(graph);
  passes::nest_concats(graph);
  fuse(graph, target);
  if (is_quantized) {
    lower_quantized(graph, target, weights);
  }
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    ir::ValueIds inputs;
    PlanFunction plan = lower_node(graph, node, target, weights, inputs);
    if (!plan) {
      return std::nullopt;
    }
    auto results =
        transformed<ir::Types>(node.outputs, [&](ir::ValueId id) { return graph.type(id); });
    return builder.add_multi(Lowered{std::move(plan), std::move(results)}, inputs);
  });
}

}  // namespace offramp::cpu
