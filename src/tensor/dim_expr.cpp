#include "tensor/dim_expr.hpp"

#include <algorithm>

#include "support/checked.hpp"

namespace offramp {
namespace {

using Kind = DimExpr::Kind;
using Term = DimExpr::Term;

/// An expression that lets go of its parts without recursion: the outermost destructor on a thread
/// takes over the parts of those that it sets off.
struct DeepExpr : DimExpr {
  static constexpr int least_depth = 32;

  explicit DeepExpr(DimExpr expr) : DimExpr(std::move(expr)) {}
  DeepExpr(const DeepExpr&) = delete;
  DeepExpr& operator=(const DeepExpr&) = delete;

  ~DeepExpr() {
    thread_local Dims* orphans = nullptr;
    Dims own;
    Dims& parts = orphans != nullptr ? *orphans : own;
    for_each_part([&](const Dim& part) { parts.push_back(part); });
    terms.clear();
    operands.clear();
    if (orphans == nullptr) {
      orphans = &own;
      while (!own.empty()) {
        const Dim last = std::move(own.back());
        own.pop_back();
      }
      orphans = nullptr;
    }
  }
};

/// Interval arithmetic in which the limits of int64 stand for infinities.
struct Interval {
  std::int64_t lower;
  std::int64_t upper;

  static Interval of(const Dim& dim) { return {dim.lower_bound(), dim.upper_bound()}; }
};

bool is_infinite(std::int64_t bound) {
  return bound == DimExpr::lowest || bound == DimExpr::highest;
}

std::int64_t add_bounds(std::int64_t a, std::int64_t b, std::int64_t unbounded) {
  std::int64_t sum = 0;
  return is_infinite(a) || is_infinite(b) || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
}

std::int64_t multiply_bounds(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (a != 0 && b != 0 &&
      (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product))) {
    return (a < 0) == (b < 0) ? DimExpr::highest : DimExpr::lowest;
  }
  return product;
}

Interval bounds_of_sum(const DimExpr::Terms& terms) {
  Interval sum = {0, 0};
  for (const Term& term : terms) {
    Interval part = {term.coefficient, term.coefficient};
    for (const Dim& factor : term.factors) {
      const Interval other = Interval::of(factor);
      const auto corners = {
          multiply_bounds(part.lower, other.lower), multiply_bounds(part.lower, other.upper),
          multiply_bounds(part.upper, other.lower), multiply_bounds(part.upper, other.upper)};
      part = {std::min(corners), std::max(corners)};
    }
    sum = {add_bounds(sum.lower, part.lower, DimExpr::lowest),
           add_bounds(sum.upper, part.upper, DimExpr::highest)};
  }
  return sum;
}

Interval bounds_of_quotient(const Dim& dividend, const Dim& divisor) {
  const Interval a = Interval::of(dividend);
  if (divisor.is_constant()) {  // Canonical constant divisors are positive.
    const auto divide = [&](std::int64_t bound) {
      return is_infinite(bound) ? bound : floor_quotient(bound, divisor.value());
    };
    return {divide(a.lower), divide(a.upper)};
  }
  if (a.lower >= 0 && divisor.lower_bound() >= 0) {
    return {0, a.upper};
  }
  return {DimExpr::lowest, DimExpr::highest};
}

Interval bounds_of(const DimExpr& expr) {
  if (expr.kind == Kind::Sum) {
    return bounds_of_sum(expr.terms);
  }
  if (expr.kind == Kind::FloorDiv) {
    return bounds_of_quotient(expr.operands[0], expr.operands[1]);
  }
  Interval all = Interval::of(expr.operands.front());
  for (const Dim& operand : expr.operands) {
    const Interval one = Interval::of(operand);
    all.lower =
        expr.kind == Kind::Max ? std::max(all.lower, one.lower) : std::min(all.lower, one.lower);
    all.upper =
        expr.kind == Kind::Min ? std::min(all.upper, one.upper) : std::max(all.upper, one.upper);
  }
  return all;
}

Fingerprint identity_of(const Dim& dim) {
  const DimExpr* expr = DimExpr::of(dim);
  return expr != nullptr ? expr->identity : Fingerprint{static_cast<std::uint64_t>(dim.value()), 0};
}

/// Graded order, which multiplication preserves; long division relies on that.
bool term_before(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) {
    return a.factors.size() > b.factors.size();
  }
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                      b.factors.end(), canonically_before);
}

}  // namespace

Dim DimExpr::wrap(DimExpr expr) {
  Dim dim;
  if (expr.depth < DeepExpr::least_depth) {
    dim.expr_ = std::make_shared<const DimExpr>(std::move(expr));
  } else {
    dim.expr_ = std::make_shared<const DeepExpr>(std::move(expr));
  }
  return dim;
}

Dim DimExpr::make(DimExpr expr) {
  std::string key(1, static_cast<char>(expr.kind));
  DimSet symbols;
  const auto include = [&](const Dim& part) {
    append_bytes(key, identity_of(part));
    symbols.insert_symbols(part);
    expr.depth = std::max(expr.depth, part.is_constant() ? 1 : of(part)->depth + 1);
  };
  for (const Term& term : expr.terms) {
    append_bytes(key, term.coefficient);
    append_bytes(key, term.factors.size());
    std::ranges::for_each(term.factors, include);
  }
  std::ranges::for_each(expr.operands, include);
  expr.symbols = std::move(symbols).take();

  const Interval bounds = bounds_of(expr);
  if (bounds.lower == bounds.upper) {
    return bounds.lower;
  }
  expr.lower = bounds.lower;
  expr.upper = bounds.upper;
  expr.identity = fingerprint(key);
  return wrap(std::move(expr));
}

bool canonically_before(const Dim& a, const Dim& b) {
  return identity_of(a) < identity_of(b);
}

DimExpr::Terms terms_of(const Dim& dim) {
  if (dim.is_constant()) {
    return dim == 0 ? DimExpr::Terms{} : DimExpr::Terms{{dim.value(), {}}};
  }
  return DimExpr::is(dim, Kind::Sum) ? DimExpr::of(dim)->terms : DimExpr::Terms{{1, {dim}}};
}

Dim sum_of(DimExpr::Terms terms) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, canonically_before);
  }
  std::ranges::sort(terms, term_before);

  DimExpr::Terms combined;
  for (Term& term : terms) {
    if (!combined.empty() && combined.back().factors == term.factors) {
      combined.back().coefficient = checked_add(combined.back().coefficient, term.coefficient);
    } else {
      combined.push_back(std::move(term));
    }
  }
  std::erase_if(combined, [](const Term& term) { return term.coefficient == 0; });

  if (combined.empty()) {
    return 0;
  }
  const Term& first = combined.front();
  if (first.factors.empty()) {
    return first.coefficient;
  }
  if (combined.size() == 1 && first.coefficient == 1 && first.factors.size() == 1) {
    return first.factors.front();
  }
  return DimExpr::make({.kind = Kind::Sum, .terms = std::move(combined)});
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  if (b == 0) {
    return 0;
  }
  if (b == -1) {
    return checked_multiply(a, -1);
  }
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace offramp
