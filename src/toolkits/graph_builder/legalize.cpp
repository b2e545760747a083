#include "toolkits/graph_builder/legalize.hpp"

#include <algorithm>
#include <utility>

#include "ir/builder.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/rewrite.hpp"
#include "support/ranges.hpp"
#include "toolkits/graph_builder/raise.hpp"

namespace offramp::graph_builder {
namespace {

using namespace ir;

/// The node again on other inputs, with the shape that it had.
Patch redo(Builder& b, const Node& node, Op op, ValueIds inputs) {
  return ValueIds{b.reshape(b.add(std::move(op), std::move(inputs)), b.shape(node.output()))};
}

Patch equalize_ranks(Builder& b, const Node& node) {
  if ((!node.op.is<Binary>() && !node.op.is<MatMul>()) ||
      b.rank(node.input(0)) == b.rank(node.input(1))) {
    return std::nullopt;
  }
  ValueIds inputs = node.inputs;
  for (ValueId& input : inputs) {
    Dims shape = b.shape(input);
    shape.insert(shape.begin(), b.rank(node.output()) - shape.size(), 1);
    const Tensor* constant = b.graph().constant(input);
    input = constant != nullptr ? b.constant(constant->reshaped(*constants_of(shape)))
                                : b.reshape(input, shape);
  }
  return redo(b, node, node.op, inputs);
}

Patch equalize_batches(Builder& b, const Node& node) {
  if (!node.op.is<MatMul>()) {
    return std::nullopt;
  }
  ValueIds inputs = node.inputs;
  for (ValueId& input : inputs) {
    Dims shape = b.shape(node.output());
    std::copy(b.shape(input).end() - 2, b.shape(input).end(), shape.end() - 2);
    input = b.broadcast(input, shape);
  }
  return inputs == node.inputs ? std::nullopt : redo(b, node, node.op, inputs);
}

ValueId with_height(Builder& b, ValueId x) {
  const Dims& shape = b.shape(x);
  const Dims planar = {shape[0], shape[1], 1, shape[2]};
  const Tensor* constant = b.graph().constant(x);
  return constant != nullptr ? b.constant(constant->reshaped(*constants_of(planar)))
                             : b.reshape(x, planar);
}

template <class Windowed>
Patch make_planar(Builder& b, const Node& node) {
  const auto* original = node.op.as<Windowed>();
  if (original == nullptr || original->window.rank() != 1) {
    return std::nullopt;
  }
  Windowed op = *original;
  const Window& line = original->window;
  op.window = {{1, line.kernel[0]},
               {1, line.strides[0]},
               {1, line.dilations[0]},
               {0, line.pads_before[0]},
               {0, line.pads_after[0]}};
  ValueIds inputs = node.inputs;
  for (std::size_t i = 0; i < std::min<std::size_t>(inputs.size(), 2); ++i) {
    inputs[i] = with_height(b, inputs[i]);
  }
  return redo(b, node, op, inputs);
}

Patch simplify_pool(Builder& b, const Node& node) {
  const auto* original = node.op.as<Pool>();
  if (original == nullptr) {
    return std::nullopt;
  }
  Pool pool = *original;
  Window& window = pool.window;
  if (pool.ceil_mode && (pool.kind != PoolKind::Average || !pool.count_padding)) {
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Dim last = (b.shape(node.output())[axis + 2] - 1) * window.strides[axis];
      const Dim end = window.pads_before[axis] + b.shape(node.input(0))[axis + 2];
      window.pads_after[axis] = max(last + window.extent(axis) - end, 0);
    }
    pool.ceil_mode = false;
    return ValueIds{b.graph()
                        .node(b.graph().add_inferred_node({pool, node.inputs, {}, node.sources},
                                                          {b.type(node.output())}))
                        .output()};
  }
  if (pool.kind != PoolKind::Sum) {
    return std::nullopt;
  }
  const ValueId mean = b.add(Pool{PoolKind::Average, window, false, true}, node.inputs);
  const ValueId sum =
      b.binary(BinaryKind::Mul, mean, static_cast<double>(element_count(window.kernel)));
  return ValueIds{b.reshape(sum, b.shape(node.output()))};
}

template <class Windowed>
Patch pad_apart(Builder& b, const Node& node, Windowed op) {
  const Dims none(op.window.rank(), 0);
  if (op.window.pads_before == none && op.window.pads_after == none) {
    return std::nullopt;
  }
  Pad pad{PadMode::Constant, std::exchange(op.window.pads_before, none),
          std::exchange(op.window.pads_after, none)};
  pad.before.insert(pad.before.begin(), 2, 0);
  pad.after.insert(pad.after.begin(), 2, 0);
  ValueIds inputs = node.inputs;
  inputs[0] = b.add(pad, {inputs[0]});
  return redo(b, node, op, inputs);
}

Patch pad_before_average(Builder& b, const Node& node) {
  const auto* pool = node.op.as<Pool>();
  return pool != nullptr && pool->kind == PoolKind::Average && pool->count_padding &&
                 !pool->ceil_mode
             ? pad_apart(b, node, *pool)
             : std::nullopt;
}

Patch pad_before_depthwise(Builder& b, const Node& node) {
  const auto* conv = node.op.as<Conv>();
  return conv != nullptr && is_depthwise(b.graph(), node, conv->groups) ? pad_apart(b, node, *conv)
                                                                        : std::nullopt;
}

Patch spell_out_prelu(Builder& b, const Node& node) {
  const auto* binary = node.op.as<Binary>();
  if (binary == nullptr || binary->kind != BinaryKind::PRelu) {
    return std::nullopt;
  }
  const ValueId below =
      b.binary(BinaryKind::Mul, b.binary(BinaryKind::Min, node.input(0), 0.0), node.input(1));
  return ValueIds{b.binary(BinaryKind::Add, b.binary(BinaryKind::Max, node.input(0), 0.0), below)};
}

void collect_constant_nodes(const Graph& graph, ValueId value, std::vector<NodeId>& nodes) {
  const NodeId id = graph.producer(value);
  if (id != NodeId::None && !contains(nodes, id)) {
    collect_constant_nodes(graph, graph.node(id).input(0), nodes);
    nodes.push_back(id);
  }
}

}  // namespace

void legalize(Graph& graph, const Quirks& quirks) {
  const auto apply = [&](std::initializer_list<std::pair<bool, Rewrite>> candidates) {
    std::vector<Rewrite> chosen;
    for (const auto& [is_wanted, rewrite] : candidates) {
      if (is_wanted) {
        chosen.push_back(rewrite);
      }
    }
    rewrite_graph(graph, chosen);
  };
  const bool has_integers = !quirks.integer_ops.empty();
  std::vector<std::pair<NodeId, Op>> views;
  for (const NodeId id : graph.nodes()) {
    if (std::optional<Op> op = view_on_integers(graph, graph.node(id), quirks.integer_ops)) {
      views.emplace_back(id, *std::move(op));
    }
  }
  for (const auto& [id, op] : views) {
    graph.set_op(id, op);
  }
  // Groups are found before anything comes between their members, and weights are dequantised only
  // once no group wants them.
  apply({{quirks.has_dense, raise_dense},
         {quirks.has_split, raise_split},
         {quirks.plain_pools, simplify_pool}});
  apply({{has_integers,
          [&](Builder& b, const Node& node) { return raise_group(b, node, quirks.integer_ops); }}});
  apply({{has_integers, raise_conversion}});
  apply({{quirks.equal_ranks, equalize_ranks},
         {quirks.equal_batches, equalize_batches},
         {quirks.planar_windows, make_planar<Conv>},
         {quirks.planar_windows, make_planar<Pool>},
         {quirks.unpadded_averages, pad_before_average},
         {quirks.unpadded_depthwise, pad_before_depthwise},
         {quirks.no_prelu, spell_out_prelu}});
}

Graph isolate(const Graph& graph, NodeId id) {
  std::vector<NodeId> nodes;
  ValueIds inputs;
  for (const ValueId input : graph.node(id).inputs) {
    if (input != ValueId::None && is_weight(graph, input)) {
      collect_constant_nodes(graph, input, nodes);
    } else if (input != ValueId::None && !contains(inputs, input)) {
      inputs.push_back(input);
    }
  }
  nodes.push_back(id);
  return extract(graph, nodes, inputs, graph.node(id).outputs);
}

bool is_depthwise(const Graph& graph, const Node& node, std::int64_t groups) {
  return groups > 1 && graph.type(node.input(1)).shape[1] == 1;
}

}  // namespace offramp::graph_builder
