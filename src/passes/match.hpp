#pragma once

#include <optional>

#include "ir/graph.hpp"
#include "ir/ops/elementwise.hpp"

// Small pieces from which rewrites recognise patterns.

namespace offramp::passes {

struct Operands {
  ir::ValueId left;
  ir::ValueId right;

  Operands swapped() const { return {right, left}; }
};

/// Input `i` of the node that produces `value`.
ir::ValueId source_of(const ir::Graph& graph, ir::ValueId value, std::size_t i = 0);

std::optional<ir::ValueId> match_unary(const ir::Graph& graph, ir::ValueId value,
                                       ir::UnaryKind kind);
std::optional<Operands> match_binary(const ir::Graph& graph, ir::ValueId value,
                                     ir::BinaryKind kind);

/// `value` with a one-element constant applied to it.
struct WithScalar {
  ir::ValueId value;
  double scalar;
};

/// A sum or product with a scalar that leaves the shape alone. Division counts as a product.
std::optional<WithScalar> match_offset(const ir::Graph& graph, ir::ValueId value);
std::optional<WithScalar> match_scale(const ir::Graph& graph, ir::ValueId value);

/// Whether a factor is near enough to 1 to be applied at another point of a product. A far one may
/// be all that keeps the product from overflowing.
bool is_moderate(double factor);

/// Whether a constant in a model is `exact`, given the digits that its type and its author keep.
bool is_about(double found, double exact, DType dtype);

ir::ValueIds values_of(const std::vector<ir::Port>& ports);

}  // namespace offramp::passes
