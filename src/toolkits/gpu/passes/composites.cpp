#include "toolkits/gpu/passes/composites.hpp"

#include "ir/ops/attention.hpp"
#include "ir/rewrite.hpp"
#include "toolkits/gpu/passes/partition.hpp"

namespace offramp::gpu {

bool is_composite(const ir::Graph& /*graph*/, const ir::Node& node) {
  return node.op.is<ir::Attention>();
}

void expand_composites(ir::Graph& graph, Precision precision) {
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    const auto* attention = node.op.as<ir::Attention>();
    if (attention != nullptr &&
        factor_type(node, builder.dtype(node.output()), precision) == DType::Float16) {
      return ir::ValueIds{expand_scaling_scores(builder, *attention, node.inputs)};
    }
    return is_composite(graph, node) ? ir::Patch(node.op.expand(builder, node.inputs))
                                     : std::nullopt;
  });
}

}  // namespace offramp::gpu
