// Each of these activations is x times a gate, up to a constant. Exporters order the factors and
// write the gate's argument in many ways, so products are flattened and arguments are read as
// polynomials in x.

#include <array>
#include <cmath>
#include <numbers>

#include "ir/ops/activation.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"
#include "tensor/dtype.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// Coefficients, from the constant term to the cube.
using Cubic = std::array<double, 4>;

/// Deep enough for every known spelling; it bounds the search in graphs that have none.
constexpr int max_depth = 6;

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic result = {};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (i + j < result.size()) {
        result[i + j] += a[i] * b[j];
      } else if (a[i] * b[j] != 0) {
        return std::nullopt;
      }
    }
  }
  return result;
}

std::optional<Cubic> as_cubic(const Graph& graph, ValueId value, ValueId x, int depth = max_depth) {
  if (value == x) {
    return Cubic{0, 1, 0, 0};
  }
  if (const std::optional<double> scalar = scalar_constant(graph, value)) {
    return Cubic{*scalar, 0, 0, 0};
  }
  const auto* op = graph.produced_by<Binary>(value);
  if (op == nullptr || depth == 0) {
    return std::nullopt;
  }
  if (const std::optional<WithScalar> scaled = match_scale(graph, value)) {
    const std::optional<Cubic> inner = as_cubic(graph, scaled->value, x, depth - 1);
    return inner ? multiply(*inner, {scaled->scalar, 0, 0, 0}) : std::nullopt;
  }
  const std::optional<Cubic> a = as_cubic(graph, source_of(graph, value, 0), x, depth - 1);
  const std::optional<Cubic> b = a ? as_cubic(graph, source_of(graph, value, 1), x, depth - 1) : a;
  if (b && op->kind == BinaryKind::Add) {
    return Cubic{(*a)[0] + (*b)[0], (*a)[1] + (*b)[1], (*a)[2] + (*b)[2], (*a)[3] + (*b)[3]};
  }
  return b && op->kind == BinaryKind::Mul ? multiply(*a, *b) : std::nullopt;
}

bool equals_cubic(const Graph& graph, std::optional<ValueId> value, ValueId x,
                  const Cubic& wanted) {
  const std::optional<Cubic> found = value ? as_cubic(graph, *value, x) : std::nullopt;
  return found && std::equal(found->begin(), found->end(), wanted.begin(), [&](double a, double b) {
           return is_about(a, b, graph.type(x).dtype);
         });
}

struct Product {
  double coefficient = 1;
  ValueIds factors;
};

void flatten(const Graph& graph, ValueId value, int depth, Product& product) {
  // Only the root may have other readers: a product that is needed anyway is a factor itself.
  if (depth == max_depth || (depth > 0 && graph.has_single_use(value))) {
    if (const std::optional<WithScalar> scaled = match_scale(graph, value)) {
      product.coefficient *= scaled->scalar;
      flatten(graph, scaled->value, depth - 1, product);
      return;
    }
    if (const std::optional<Operands> both = match_binary(graph, value, BinaryKind::Mul)) {
      flatten(graph, both->left, depth - 1, product);
      flatten(graph, both->right, depth - 1, product);
      return;
    }
  }
  product.factors.push_back(value);
}

struct Gated {
  ActivationKind kind;
  /// What x times the gate must be multiplied by.
  double coefficient;
};

std::optional<Gated> match_gelu_gate(const Graph& graph, ValueId gate, ValueId x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  const std::optional<WithScalar> sum = match_offset(graph, gate);
  if (!sum || sum->scalar != 1) {
    return std::nullopt;
  }
  if (equals_cubic(graph, match_unary(graph, sum->value, UnaryKind::Erf), x,
                   {0, 1 / std::numbers::sqrt2, 0, 0})) {
    return Gated{ActivationKind::Gelu, 0.5};
  }
  if (equals_cubic(graph, match_unary(graph, sum->value, UnaryKind::Tanh), x,
                   {0, slope, 0, slope * 0.044715})) {
    return Gated{ActivationKind::GeluTanh, 0.5};
  }
  return std::nullopt;
}

std::optional<Gated> match_gate(const Graph& graph, ValueId gate, ValueId x) {
  if (match_unary(graph, gate, UnaryKind::Sigmoid) == x) {
    return Gated{ActivationKind::Silu, 1};
  }
  if (const std::optional<ValueId> inner = match_unary(graph, gate, UnaryKind::Tanh);
      inner && match_unary(graph, *inner, UnaryKind::Softplus) == x) {
    return Gated{ActivationKind::Mish, 1};
  }
  const auto* op = graph.produced_by<Activation>(gate);
  if (op == nullptr) {
    return match_gelu_gate(graph, gate, x);
  }
  if (op->kind == ActivationKind::HardSigmoid && source_of(graph, gate) == x && op->beta == 0.5 &&
      is_about(op->alpha, 1.0 / 6, graph.type(x).dtype)) {
    return Gated{ActivationKind::HardSwish, 1};
  }
  if (op->kind == ActivationKind::Clip && op->alpha == 0 && op->beta == 6 &&
      equals_cubic(graph, source_of(graph, gate), x, {3, 1, 0, 0})) {
    return Gated{ActivationKind::HardSwish, 1.0 / 6};
  }
  return std::nullopt;
}

}  // namespace

Patch raise_activation(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  if (!node.op.is<Binary>() || !is_float(builder.dtype(node.output()))) {
    return std::nullopt;
  }
  Product product;
  flatten(graph, node.output(), max_depth, product);
  for (std::size_t i = 0; product.factors.size() == 2 && i < 2; ++i) {
    const ValueId x = product.factors[i];
    const ValueId gate = product.factors[1 - i];
    const std::optional<Gated> gated = match_gate(graph, gate, x);
    if (gated && graph.has_single_use(gate) && builder.type(x) == builder.type(node.output()) &&
        is_about(product.coefficient, gated->coefficient, builder.dtype(x))) {
      return ValueIds{builder.add(Activation{gated->kind}, {x})};
    }
  }
  return std::nullopt;
}

}  // namespace offramp::passes
