#include "toolkits/gpu/passes/fuse.hpp"

#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/sampling.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/rewrite.hpp"
#include "passes/fuse_elementwise.hpp"
#include "toolkits/gpu/passes/block_matmul.hpp"

namespace offramp::gpu {
namespace {

using ir::ValueId;

bool reduces_rows(const ir::Op& op) {
  return op.is<ir::Norm>() || op.is<ir::GroupNorm>() || op.is<ir::Softmax>() || op.is<ir::Reduce>();
}

bool takes_prologue(const ir::Op& op) {
  return reduces_rows(op) || op.is<ir::CacheWrite>();
}

bool takes_epilogue(const ir::Node& node) {
  if (const auto* fused = node.op.as<Fused>()) {
    return !fused->epilogue && !fused->anchor.is<ir::CacheWrite>();
  }
  const ir::Op& op = node.op;
  return op.is<ir::Conv>() || op.is<ir::ConvTranspose>() || op.is<ir::MatMul>() ||
         op.is<BlockMatMul>() || op.is<ir::Pool>() || op.is<ir::Resize>() ||
         op.is<ir::GridSample>() || op.is<ir::Gather>() || reduces_rows(op);
}

/// The formula with its input `first` moved to the front.
ir::ScalarExpr with_input_first(const ir::Graph& graph, const ir::Node& node, int first) {
  ir::ScalarExpr moved;
  std::vector<ir::ScalarExpr::Ref> arguments(node.inputs.size());
  for (int i = 0; i < node.inputs.size(); ++i) {
    const int position = i == first ? 0 : i + (i < first ? 1 : 0);
    arguments[i] = moved.input(position, graph.type(node.inputs[i]).dtype);
  }
  moved.splice(node.op.as<ir::Elementwise>()->expr, arguments);
  return moved;
}

ir::Patch add_fused(ir::Builder& builder, Fused fused, ir::ValueIds inputs, bool keep_precision) {
  ir::Graph& graph = builder.graph();
  const ir::NodeId id = graph.add_node(std::move(fused), std::move(inputs), builder.sources());
  if (keep_precision) {
    graph.set_keep_precision(id);
  }
  return graph.node(id).outputs;
}

ir::Patch attach_epilogue(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  if (!node.op.is<ir::Elementwise>()) {
    return std::nullopt;
  }
  // The last input to be computed leaves the others ready and waiting.
  int chosen = -1;
  for (int i = 0; i < node.inputs.size(); ++i) {
    const ValueId input = node.inputs[i];
    const ir::NodeId producer = graph.producer(input);
    if (producer != ir::NodeId::None && graph.has_single_use(input) &&
        takes_epilogue(graph.node(producer)) &&
        graph.type(input).shape == graph.type(node.output()).shape &&
        (chosen < 0 || producer > graph.producer(node.inputs[chosen]))) {
      chosen = i;
    }
  }
  if (chosen < 0) {
    return std::nullopt;
  }
  const ir::Node& anchor = graph.producing_node(node.inputs[chosen]);
  Fused fused = as_fused(graph, anchor);
  fused.result = graph.type(node.output());
  fused.epilogue = with_input_first(graph, node, chosen);
  ir::ValueIds inputs = anchor.inputs;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (i != chosen) {
      inputs.push_back(node.inputs[i]);
    }
  }
  return add_fused(builder, std::move(fused), std::move(inputs),
                   node.keep_precision || anchor.keep_precision);
}

ir::Patch attach_prologue(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  if (!takes_prologue(anchor_of(node)) || !graph.has_single_use(node.inputs[0])) {
    return std::nullopt;
  }
  const auto* formula = graph.produced_by<ir::Elementwise>(node.inputs[0]);
  Fused fused = as_fused(graph, node);
  if (formula == nullptr || fused.prologue) {
    return std::nullopt;
  }
  const ir::Node& before = graph.producing_node(node.inputs[0]);
  if (before.inputs.empty()) {
    return std::nullopt;
  }
  fused.prologue = formula->expr;
  fused.prologue_extras = static_cast<int>(before.inputs.size()) - 1;
  ir::ValueIds inputs = node.inputs;
  inputs[0] = before.inputs[0];
  inputs.insert(inputs.begin() + fused.anchor_inputs, before.inputs.begin() + 1,
                before.inputs.end());
  return add_fused(builder, std::move(fused), std::move(inputs),
                   node.keep_precision || before.keep_precision);
}

}  // namespace

void Fused::fields(ir::Fields& fields) const {
  fields("anchor", anchor.name());
  anchor.fields(fields);
  fields("anchor_inputs", anchor_inputs)("data_shape", data_shape)("shape", result.shape);
  fields("prologue", prologue ? to_string(*prologue) : "")("prologue_extras", prologue_extras);
  fields("epilogue", epilogue ? to_string(*epilogue) : "");
}

const ir::Op& anchor_of(const ir::Node& node) {
  const auto* fused = node.op.as<Fused>();
  return fused != nullptr ? fused->anchor : node.op;
}

Fused as_fused(const ir::Graph& graph, const ir::Node& node) {
  const auto* fused = node.op.as<Fused>();
  return fused != nullptr ? *fused
                          : Fused{node.op, static_cast<int>(node.inputs.size()),
                                  graph.type(node.inputs[0]).shape, graph.type(node.output())};
}

void fuse_kernels(ir::Graph& graph) {
  passes::fuse_elementwise(graph);
  ir::rewrite_graph(graph, attach_epilogue);
  ir::rewrite_graph(graph, attach_prologue);
}

}  // namespace offramp::gpu
