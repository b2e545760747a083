#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"
#include "tensor/dtype.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// The first axis of a mean over all axes from there on.
std::optional<int> trailing_mean_axis(const Graph& graph, ValueId value) {
  const auto* op = graph.produced_by<Reduce>(value);
  if (op == nullptr || op->kind != ReduceKind::Mean || op->axes.empty() ||
      op->axes.front() + std::ssize(op->axes) != graph.type(value).rank()) {
    return std::nullopt;
  }
  return op->axes.front();
}

/// The dividend and divisor of a division, or of a product with a reciprocal.
std::optional<Operands> match_quotient(const Graph& graph, ValueId value) {
  const std::optional<Operands> product = match_binary(graph, value, BinaryKind::Mul);
  if (!product) {
    return match_binary(graph, value, BinaryKind::Div);
  }
  for (const Operands order : {*product, product->swapped()}) {
    if (const auto divisor = match_unary(graph, order.right, UnaryKind::Reciprocal)) {
      return Operands{order.left, *divisor};
    }
    if (const auto inverse = match_binary(graph, order.right, BinaryKind::Div);
        inverse && scalar_constant(graph, inverse->left) == 1) {
      return Operands{order.left, inverse->right};
    }
  }
  return std::nullopt;
}

/// d / sqrt(mean(d * d) + epsilon), where d is x, or x - mean(x).
Patch raise_core(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const std::optional<Operands> quotient = match_quotient(graph, node.output());
  const auto root = quotient ? match_unary(graph, quotient->right, UnaryKind::Sqrt) : std::nullopt;
  const auto padded = root ? match_offset(graph, *root) : std::nullopt;
  const auto axis = padded ? trailing_mean_axis(graph, padded->value) : std::nullopt;
  if (!axis || builder.type(quotient->left) != builder.type(node.output())) {
    return std::nullopt;
  }
  const ValueId deviation = quotient->left;
  const auto square = match_binary(graph, source_of(graph, padded->value), BinaryKind::Mul);
  if (!square || square->left != deviation || square->right != deviation) {
    return std::nullopt;
  }
  const auto centred = match_binary(graph, deviation, BinaryKind::Sub);
  const bool subtracts_mean = centred && trailing_mean_axis(graph, centred->right) == axis &&
                              source_of(graph, centred->right) == centred->left;
  return ValueIds{builder.add(Norm{*axis, padded->scalar, subtracts_mean},
                              {subtracts_mean ? centred->left : deviation})};
}

/// Whether `value` is a constant with one element for each that is normalised together.
bool is_affine_term(const Graph& graph, ValueId value, const Type& normalised, int first_axis) {
  const Dims& shape = graph.type(value).shape;
  const Dims group(normalised.shape.begin() + first_axis, normalised.shape.end());
  return graph.constant(value) != nullptr && std::ssize(shape) <= normalised.rank() &&
         shape.size() >= group.size() && std::equal(group.rbegin(), group.rend(), shape.rbegin()) &&
         product(shape) == product(group);
}

Patch absorb_affine(Builder& builder, const Node& node, BinaryKind kind) {
  const Graph& graph = builder.graph();
  const std::optional<Operands> operands = match_binary(graph, node.output(), kind);
  if (!operands) {
    return std::nullopt;
  }
  for (const auto [normed, term] : {*operands, operands->swapped()}) {
    const auto* norm = graph.produced_by<Norm>(normed);
    if (norm == nullptr || !graph.has_single_use(normed) ||
        !is_affine_term(graph, term, graph.type(normed), norm->first_axis)) {
      continue;
    }
    const ValueId scale = source_of(graph, normed, 1);
    const bool is_scale = kind == BinaryKind::Mul;
    if (source_of(graph, normed, 2) == ValueId::None && (!is_scale || scale == ValueId::None)) {
      const ValueId x = source_of(graph, normed);
      return ValueIds{builder.add(*norm, is_scale ? ValueIds{x, term} : ValueIds{x, scale, term})};
    }
  }
  return std::nullopt;
}

}  // namespace

Patch raise_norm(Builder& builder, const Node& node) {
  if (!node.op.is<Binary>() || !is_float(builder.dtype(node.output()))) {
    return std::nullopt;
  }
  Patch patch = raise_core(builder, node);
  for (const BinaryKind kind : {BinaryKind::Mul, BinaryKind::Add}) {
    patch = patch ? patch : absorb_affine(builder, node, kind);
  }
  return patch;
}

}  // namespace offramp::passes
