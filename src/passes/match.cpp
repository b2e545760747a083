#include "passes/match.hpp"

#include <cmath>

#include "ir/rewrite.hpp"
#include "support/ranges.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

std::optional<WithScalar> match_with_scalar(const Graph& graph, ValueId value, BinaryKind kind) {
  const std::optional<Operands> operands = match_binary(graph, value, kind);
  if (!operands) {
    return std::nullopt;
  }
  for (const Operands order : {*operands, is_commutative(kind) ? operands->swapped() : *operands}) {
    const std::optional<double> scalar = scalar_constant(graph, order.right);
    if (scalar && graph.type(order.left) == graph.type(value)) {
      return WithScalar{order.left, *scalar};
    }
  }
  return std::nullopt;
}

}  // namespace

ValueId source_of(const Graph& graph, ValueId value, std::size_t i) {
  return graph.producing_node(value).input(i);
}

std::optional<ValueId> match_unary(const Graph& graph, ValueId value, UnaryKind kind) {
  const auto* op = graph.produced_by<Unary>(value);
  return op != nullptr && op->kind == kind ? std::optional(source_of(graph, value)) : std::nullopt;
}

std::optional<Operands> match_binary(const Graph& graph, ValueId value, BinaryKind kind) {
  const auto* op = graph.produced_by<Binary>(value);
  if (op == nullptr || op->kind != kind) {
    return std::nullopt;
  }
  return Operands{source_of(graph, value, 0), source_of(graph, value, 1)};
}

std::optional<WithScalar> match_offset(const Graph& graph, ValueId value) {
  return match_with_scalar(graph, value, BinaryKind::Add);
}

std::optional<WithScalar> match_scale(const Graph& graph, ValueId value) {
  if (const auto quotient = match_with_scalar(graph, value, BinaryKind::Div)) {
    return quotient->scalar == 0 ? std::nullopt
                                 : std::optional(WithScalar{quotient->value, 1 / quotient->scalar});
  }
  return match_with_scalar(graph, value, BinaryKind::Mul);
}

bool is_moderate(double factor) {
  return std::abs(factor) >= 0x1p-12 && std::abs(factor) <= 0x1p12;
}

bool is_about(double found, double exact, DType dtype) {
  const double tolerance = dtype == DType::Float64 ? 1e-12 : dtype == DType::Float32 ? 1e-5 : 4e-3;
  return std::abs(found - exact) <= tolerance * std::abs(exact);
}

ir::ValueIds values_of(const std::vector<ir::Port>& ports) {
  return transformed<ir::ValueIds>(ports, &ir::Port::value);
}

}  // namespace offramp::passes
