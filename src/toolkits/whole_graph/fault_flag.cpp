#include "toolkits/whole_graph/fault_flag.hpp"

#include "ir/builder.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/reduce.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::whole_graph {
namespace {

using ir::BinaryKind;
using ir::ValueId;

bool divides_integers(const ir::Graph& graph, const ir::Node& node) {
  const auto* binary = node.op.as<ir::Binary>();
  return binary != nullptr && is_integer(graph.type(node.output()).dtype) &&
         (binary->kind == BinaryKind::Div || binary->kind == BinaryKind::Mod ||
          binary->kind == BinaryKind::Fmod);
}

/// A harmless stand-in for input 1 of a node, and where the real one is bad.
struct Screened {
  ValueId harmless;
  ValueId is_bad;
};

/// Indices also lose their sign, which not every vendor understands.
Screened screen_indices(ir::Builder& b, ValueId indices, const Shape& sizes) {
  const Shape shape = sizes.size() == 1 ? Shape() : Shape{std::ssize(sizes)};
  const ValueId limit = b.constant(from_ints(b.dtype(indices), shape, sizes));
  const ValueId forwards = b.select(b.binary(BinaryKind::Less, indices, 0.0),
                                    b.binary(BinaryKind::Add, indices, limit), indices);
  const ValueId clamped = b.binary(BinaryKind::Min, b.binary(BinaryKind::Max, forwards, 0.0),
                                   b.binary(BinaryKind::Sub, limit, 1.0));
  return {clamped, b.unary(ir::UnaryKind::Not, b.binary(BinaryKind::Equal, clamped, forwards))};
}

Screened screen_divisors(ir::Builder& b, ValueId divisors) {
  const ValueId is_zero = b.binary(BinaryKind::Equal, divisors, 0.0);
  return {b.select(is_zero, b.scalar(1, b.dtype(divisors)), divisors), is_zero};
}

}  // namespace

std::vector<ir::NodeId> add_fault_flag(ir::Graph& graph) {
  std::vector<ir::NodeId> suspects;
  ir::ValueIds flags;
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node node = graph.node(id);
    const Shape sizes = constants_of(node.op.indexed_sizes(graph.types_of(node.inputs))).value();
    if (sizes.empty() && !divides_integers(graph, node)) {
      continue;
    }
    ir::Builder b(graph, node.sources);
    const Screened screened =
        sizes.empty() ? screen_divisors(b, node.input(1)) : screen_indices(b, node.input(1), sizes);
    ir::ValueIds inputs = node.inputs;
    inputs[1] = screened.harmless;
    graph.replace_uses(node.output(),
                       graph.node(graph.add_node(node.op, inputs, node.sources)).output());
    const Tensor* known = graph.constant(screened.is_bad);
    if (known == nullptr || to_ints(*known) != Shape(known->size(), 0)) {
      const ValueId bad = b.cast(screened.is_bad, DType::Float32);
      suspects.push_back(id);
      flags.push_back(b.reshape(bad, {product(b.shape(bad))}));
    }
  }
  if (!flags.empty()) {
    ir::Builder b(graph);
    graph.add_output("fault", b.add(ir::Reduce{ir::ReduceKind::Max, {0}}, {b.concat(flags, 0)}));
  }
  graph.compact();
  return suspects;
}

}  // namespace offramp::whole_graph
