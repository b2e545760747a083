#include "toolkits/gpu/passes/block_matmul.hpp"

#include "ir/inference.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/rewrite.hpp"

namespace offramp::gpu {

ir::Types BlockMatMul::infer(ir::Inference& inference) const {
  ir::Type result = inference.input(0);
  result.shape.back() = weights->columns();
  return {result};
}

void raise_block_matmuls(ir::Graph& graph, bool has_halves) {
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    auto weights = node.op.is<ir::MatMul>() ? passes::BlockWeights::match(graph, node.inputs[1])
                                            : std::nullopt;
    if (!weights) {
      return std::nullopt;
    }
    if (has_halves) {
      weights->narrow_scales();
    }
    const ir::ValueId token = builder.scalar(0, builder.dtype(node.output()));
    const ir::NodeId id =
        graph.add_node(BlockMatMul{std::make_shared<passes::BlockWeights>(*std::move(weights))},
                       {node.inputs[0], token}, builder.sources());
    if (node.keep_precision) {
      graph.set_keep_precision(id);
    }
    return graph.node(id).outputs;
  });
}

}  // namespace offramp::gpu
