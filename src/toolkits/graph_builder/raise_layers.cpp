#include <set>

#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/views.hpp"
#include "tensor/storage.hpp"
#include "toolkits/graph_builder/ops.hpp"
#include "toolkits/graph_builder/raise.hpp"

namespace offramp::graph_builder {
namespace {

using namespace ir;

/// `None` for weights that are quantised in blocks.
ValueId transposed_weights(Builder& b, ValueId weights) {
  const Graph& graph = b.graph();
  if (const Tensor* constant = graph.constant(weights)) {
    return b.constant(transposed_view(*constant, {1, 0}));
  }
  const Node& maker = graph.producing_node(weights);
  if (const auto* transpose = maker.op.as<Transpose>()) {
    return transpose->order == AxisOrder{1, 0} ? maker.input(0) : ValueId::None;
  }
  Dequantize op = *maker.op.as<Dequantize>();
  if (op.block_size > 0) {
    return ValueId::None;
  }
  op.axis = 1 - op.axis;
  ValueIds inputs = maker.inputs;
  inputs[0] = transposed_weights(b, inputs[0]);
  return graph.node(b.graph().add_node(op, inputs, maker.sources)).output();
}

Patch absorb_bias(Builder& b, ValueId product, ValueId bias) {
  const Graph& graph = b.graph();
  if (graph.produced_by<Dense>(product) == nullptr || !graph.has_single_use(product) ||
      graph.producing_node(product).inputs.size() > 2 || !is_weight(graph, bias) ||
      b.shape(bias) != Dims{b.shape(product).back()}) {
    return std::nullopt;
  }
  const Node& dense = graph.producing_node(product);
  return ValueIds{b.add(Dense{}, {dense.input(0), dense.input(1), bias})};
}

struct Part {
  Split split;
  std::int64_t number;
};

/// If the node takes one of several equal parts of one axis of a fixed shape.
std::optional<Part> part_taken(const Graph& graph, const Node& node) {
  const auto* slice = node.op.as<Slice>();
  const std::optional<Shape> whole = constants_of(graph.type(node.input(0)).shape);
  if (slice == nullptr || !whole || !constants_of(slice->starts) || !constants_of(slice->sizes)) {
    return std::nullopt;
  }
  std::optional<Part> part;
  for (int axis = 0; axis < std::ssize(*whole); ++axis) {
    const std::int64_t size = slice->sizes[axis].value();
    const std::int64_t start = slice->starts[axis].value();
    const bool is_cut = size != (*whole)[axis];
    if (slice->steps[axis] != 1 || size == 0 || (*whole)[axis] % size != 0 || start % size != 0 ||
        (is_cut && part)) {
      return std::nullopt;
    }
    if (is_cut) {
      part = Part{{axis, (*whole)[axis] / size}, start / size};
    }
  }
  return part;
}

}  // namespace

Patch raise_dense(Builder& b, const Node& node) {
  if (const auto* binary = node.op.as<Binary>(); binary && binary->kind == BinaryKind::Add) {
    const Patch patch = absorb_bias(b, node.input(0), node.input(1));
    return patch ? patch : absorb_bias(b, node.input(1), node.input(0));
  }
  if (!node.op.is<MatMul>() || b.rank(node.input(1)) != 2 || !is_weight(b.graph(), node.input(1))) {
    return std::nullopt;
  }
  const ValueId weights = transposed_weights(b, node.input(1));
  return weights == ValueId::None ? Patch() : ValueIds{b.add(Dense{}, {node.input(0), weights})};
}

Patch raise_split(Builder& b, const Node& node) {
  const Graph& graph = b.graph();
  const std::optional<Part> own = node.op.is<Slice>() ? part_taken(graph, node) : std::nullopt;
  if (!own) {
    return std::nullopt;
  }
  const auto is_same = [&](const Split& other) {
    return other.axis == own->split.axis && other.parts == own->split.parts;
  };
  std::set<std::int64_t> taken;
  for (const NodeId id : graph.uses(node.input(0))) {
    const Node& sibling = graph.node(id);
    if (const auto* split = sibling.op.as<Split>(); split != nullptr && is_same(*split)) {
      return ValueIds{sibling.outputs[own->number]};
    }
    if (const std::optional<Part> part = part_taken(graph, sibling); part && is_same(part->split)) {
      taken.insert(part->number);
    }
  }
  return std::ssize(taken) == own->split.parts
             ? Patch(ValueIds{b.add_multi(own->split, node.inputs)[own->number]})
             : std::nullopt;
}

}  // namespace offramp::graph_builder
