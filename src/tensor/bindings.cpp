#include <algorithm>

#include "support/checked.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/dim_expr.hpp"

namespace offramp {
namespace {

using Kind = DimExpr::Kind;

/// Whether its value is worth remembering. Deep expressions share their parts with each other, as
/// the sizes along a chain of nodes do.
bool is_large(const Dim& dim) {
  constexpr int shallow = 4;
  constexpr std::size_t few = 16;
  const DimExpr* expr = DimExpr::of(dim);
  return expr != nullptr &&
         (expr->depth > shallow || expr->terms.size() + expr->operands.size() > few);
}

std::int64_t value_of_sum(const DimExpr::Terms& terms, const Bindings& bindings) {
  std::int64_t total = 0;
  for (const DimExpr::Term& term : terms) {
    std::int64_t part = 1;
    for (const Dim& factor : term.factors) {
      part = checked_multiply(part, bindings(factor));
    }
    total = checked_add(total, checked_multiply(part, term.coefficient));
  }
  return total;
}

std::int64_t value_from_parts(const DimExpr& expr, const Bindings& bindings) {
  if (expr.kind == Kind::Sum) {
    return value_of_sum(expr.terms, bindings);
  }
  std::int64_t value = bindings(expr.operands.front());
  for (std::size_t i = 1; i < expr.operands.size(); ++i) {
    const std::int64_t next = bindings(expr.operands[i]);
    switch (expr.kind) {
      case Kind::FloorDiv: value = floor_quotient(value, next); break;
      case Kind::Min: value = std::min(value, next); break;
      case Kind::Max: value = std::max(value, next); break;
      default: value = value == 1 ? next : value; break;
    }
  }
  return value;
}

}  // namespace

std::optional<std::int64_t> Bindings::Values::find(const Dim& dim) const {
  const std::optional<std::size_t> position = dims.find(dim);
  return position ? std::optional(numbers[*position]) : std::nullopt;
}

bool Bindings::Values::set(const Dim& dim, std::int64_t value) {
  const std::size_t position = dims.insert(dim);
  const bool had_one = position < numbers.size();
  numbers.resize(dims.dims().size());
  numbers[position] = value;
  return had_one;
}

void Bindings::Values::clear() {
  dims.clear();
  numbers.clear();
}

void Bindings::bind(const Dim& symbol, std::int64_t value) {
  if (symbols_.set(symbol, value)) {
    evaluated_.clear();
  }
}

std::optional<std::int64_t> Bindings::find(const Dim& symbol) const {
  return symbols_.find(symbol);
}

void Bindings::clear() {
  symbols_.clear();
  evaluated_.clear();
}

std::int64_t Bindings::operator()(const Dim& dim) const {
  const DimExpr* expr = DimExpr::of(dim);
  if (expr == nullptr) {
    return dim.value();
  }
  if (expr->depth > 0) {
    return is_large(dim) ? evaluate_large(dim) : value_from_parts(*expr, *this);
  }
  if (const std::optional<std::int64_t> value = find(dim)) {
    return *value;
  }
  fail<Error>("internal error: the size {} is needed before it is known", dim);
}

std::int64_t Bindings::evaluate_large(const Dim& dim) const {
  if (!evaluated_.find(dim)) {
    finish_parts_first(
        dim, [&](const Dim& part) { return is_large(part) && !evaluated_.find(part); },
        [&](const Dim& part) {
          evaluated_.set(part, value_from_parts(*DimExpr::of(part), *this));
        });
  }
  return *evaluated_.find(dim);
}

Shape Bindings::operator()(std::span<const Dim> dims) const {
  return transformed<Shape>(dims, [&](const Dim& dim) { return (*this)(dim); });
}

}  // namespace offramp
