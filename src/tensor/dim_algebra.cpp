// Arithmetic on Dims: every operation brings its result to canonical form.

#include <algorithm>
#include <numeric>

#include "support/checked.hpp"
#include "tensor/dim_expr.hpp"

namespace offramp {
namespace {

using Kind = DimExpr::Kind;
using Term = DimExpr::Term;
using Terms = DimExpr::Terms;

/// Products of sums, and high powers, grow exponentially; past this they stay unexpanded.
constexpr std::size_t max_product_terms = 64;
constexpr std::size_t max_degree = 16;

bool either_unknown(const Dim& a, const Dim& b) {
  return a.is_unknown() || b.is_unknown();
}

/// The greatest common divisor of `start` (not negative) and all coefficients.
std::int64_t common_coefficient(const Terms& terms, std::int64_t start) {
  for (const Term& term : terms) {
    start = term.coefficient == DimExpr::lowest ? 1 : std::gcd(start, term.coefficient);
  }
  return start;
}

std::optional<Term> divide_term(Term term, const Term& divisor) {
  const std::int64_t quotient = floor_quotient(term.coefficient, divisor.coefficient);
  if (checked_multiply(quotient, divisor.coefficient) != term.coefficient) {
    return std::nullopt;
  }
  term.coefficient = quotient;
  for (const Dim& factor : divisor.factors) {
    const auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end()) {
      return std::nullopt;
    }
    term.factors.erase(found);
  }
  return term;
}

/// Polynomial long division; none unless it leaves no remainder.
std::optional<Dim> divide_exactly(Dim dividend, const Dim& divisor) {
  const Term lead = terms_of(divisor).front();
  Dim quotient = 0;
  for (std::size_t round = 0; round < max_product_terms && dividend != 0; ++round) {
    std::optional<Term> term = divide_term(terms_of(dividend).front(), lead);
    if (!term) {
      return std::nullopt;
    }
    const Dim part = sum_of({std::move(*term)});
    quotient = quotient + part;
    dividend = dividend - (part * divisor);
  }
  return dividend == 0 ? std::optional(quotient) : std::nullopt;
}

Dim divide_by_positive(const Dim& dividend, std::int64_t divisor) {
  Terms whole;
  Terms rest;
  for (Term& term : terms_of(dividend)) {
    if (term.factors.empty()) {
      whole.push_back({floor_quotient(term.coefficient, divisor), {}});
      const std::int64_t remainder = term.coefficient % divisor;
      rest.push_back({remainder < 0 ? remainder + divisor : remainder, {}});
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, std::move(term.factors)});
    } else {
      rest.push_back(std::move(term));
    }
  }
  const std::int64_t common = common_coefficient(rest, divisor);
  divisor /= common;
  for (Term& term : rest) {
    term.coefficient /= common;
  }
  const Dim remainder = sum_of(rest);
  if (remainder.is_constant()) {
    return sum_of(std::move(whole));
  }

  // (x // d + c) // e is (x + c * d) // (d * e), which keeps a stack of strides flat.
  constexpr std::int64_t largest_merged_divisor = 1 << 20;
  const std::int64_t constant = rest.back().factors.empty() ? rest.back().coefficient : 0;
  const Dim inner = remainder - constant;
  if (DimExpr::is(inner, Kind::FloorDiv) && divisor <= largest_merged_divisor) {
    const Dims& operands = DimExpr::of(inner)->operands;
    if (operands[1].is_constant() && operands[1].value() <= largest_merged_divisor) {
      return sum_of(std::move(whole)) + divide_by_positive(operands[0] + (operands[1] * constant),
                                                           operands[1].value() * divisor);
    }
  }
  return sum_of(std::move(whole)) +
         DimExpr::make({.kind = Kind::FloorDiv, .operands = {remainder, divisor}});
}

/// A factor that every term of both polynomials has.
std::optional<Dim> shared_factor(const Dim& a, const Dim& b) {
  const Terms terms = terms_of(b);
  for (const Dim& factor : terms.front().factors) {
    if (!DimExpr::is(factor, Kind::Sum) && divide_exactly(a, factor) && divide_exactly(b, factor)) {
      return factor;
    }
  }
  return std::nullopt;
}

/// The operands of a `kind` expression, or else the dim itself. Members are compared in pairs, so
/// an expression with very many counts as one.
Dims members(const Dim& dim, Kind kind) {
  constexpr std::size_t max_members = 32;
  const bool is_open = DimExpr::is(dim, kind) && DimExpr::of(dim)->operands.size() <= max_members;
  return is_open ? DimExpr::of(dim)->operands : Dims{dim};
}

bool plainly_at_most(const Dim& a, const Dim& b) {
  if (a.upper_bound() <= b.lower_bound()) {
    return true;
  }
  return !a.is_constant() && !b.is_constant() && (b - a).lower_bound() >= 0;
}

bool provably_at_most(const Dim& a, const Dim& b) {
  for (const Dim& above_a : members(a, Kind::Min)) {
    for (const Dim& below_b : members(b, Kind::Max)) {
      if (plainly_at_most(above_a, below_b)) {
        return true;
      }
    }
  }
  return plainly_at_most(a, b);
}

/// A Min, Max or Broadcast over the members of both dims, less those that another makes redundant.
Dim merge(Kind kind, const Dim& a, const Dim& b, bool (*hides)(const Dim&, const Dim&)) {
  if (either_unknown(a, b)) {
    return Dim::unknown();
  }
  if (hides(a, b)) {
    return a;
  }
  if (hides(b, a)) {
    return b;
  }
  Dims kept = members(a, kind);
  for (const Dim& added : members(b, kind)) {
    if (std::ranges::none_of(kept, [&](const Dim& old) { return hides(old, added); })) {
      std::erase_if(kept, [&](const Dim& old) { return hides(added, old); });
      kept.push_back(added);
    }
  }
  std::ranges::sort(kept, canonically_before);
  return kept.size() == 1 ? kept.front() : DimExpr::make({.kind = kind, .operands = kept});
}

bool is_never_one(const Dim& dim) {
  return dim.lower_bound() > 1 || dim.upper_bound() < 1 || common_coefficient(terms_of(dim), 0) > 1;
}

/// Whether `dim` is min(size, ...) with caps of at least 1, and so is 1 whenever `size` is.
bool is_capped(const Dim& dim, const Dim& size) {
  Dims caps = members(dim, Kind::Min);
  return std::erase(caps, size) > 0 &&
         std::ranges::all_of(caps, [](const Dim& cap) { return cap.lower_bound() >= 1; });
}

}  // namespace

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return checked_add(a.value(), b.value());
  }
  if (either_unknown(a, b)) {
    return Dim::unknown();
  }
  if (a == 0 || b == 0) {
    return a == 0 ? b : a;
  }
  Terms terms = terms_of(a);
  for (Term& term : terms_of(b)) {
    terms.push_back(std::move(term));
  }
  return sum_of(std::move(terms));
}

Dim operator-(const Dim& a) {
  return a * -1;
}

Dim operator-(const Dim& a, const Dim& b) {
  return a + -b;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return checked_multiply(a.value(), b.value());
  }
  if (either_unknown(a, b)) {
    return Dim::unknown();
  }
  if (a == 1 || b == 1) {
    return a == 1 ? b : a;
  }
  const Terms left = terms_of(a);
  const Terms right = terms_of(b);
  if (!a.is_constant() && !b.is_constant() &&
      (left.size() * right.size() > max_product_terms ||
       left.front().factors.size() + right.front().factors.size() > max_degree)) {
    return sum_of({{1, {a, b}}});
  }
  Terms terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back(x);
      term.coefficient = checked_multiply(x.coefficient, y.coefficient);
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return sum_of(std::move(terms));
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return floor_quotient(a.value(), b.value());
  }
  if (either_unknown(a, b)) {
    return Dim::unknown();
  }
  if (b == 0) {
    return 0;
  }
  if (b.is_constant()) {
    return b.value() > 0 ? divide_by_positive(a, b.value()) : floor_div(-a, -b);
  }
  if (std::optional<Dim> quotient = divide_exactly(a, b)) {
    return *quotient;
  }
  if (const std::optional<Dim> factor = shared_factor(a, b)) {
    return floor_div(*divide_exactly(a, *factor), *divide_exactly(b, *factor));
  }
  return DimExpr::make({.kind = Kind::FloorDiv, .operands = {a, b}});
}

Dim ceil_div(const Dim& a, const Dim& b) {
  if (!a.is_constant() && b.is_constant() && b.value() > 0) {
    return floor_div(a + (b - 1), b);
  }
  return -floor_div(-a, b);
}

Dim min(const Dim& a, const Dim& b) {
  return merge(Kind::Min, a, b, provably_at_most);
}

Dim max(const Dim& a, const Dim& b) {
  return merge(Kind::Max, a, b, [](const Dim& x, const Dim& y) { return provably_at_most(y, x); });
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (b.is_constant() && b != 1) {
    return b;
  }
  if (a.is_constant() && a != 1) {
    return a;
  }
  return merge(Kind::Broadcast, a, b, [](const Dim& x, const Dim& y) {
    return y == 1 || x == y || is_never_one(x) || is_capped(y, x);
  });
}

Dim is_less(const Dim& a, const Dim& b) {
  if (either_unknown(a, b)) {
    return Dim::unknown();
  }
  if (a.upper_bound() < b.lower_bound()) {
    return 1;
  }
  return provably_at_most(b, a) ? Dim(0) : min(max(b - a, 0), 1);
}

Dim is_equal(const Dim& a, const Dim& b) {
  if (a.upper_bound() < b.lower_bound() || b.upper_bound() < a.lower_bound()) {
    return 0;
  }
  return a == b && !a.is_unknown() ? Dim(1) : 1 - min(max(max(a - b, b - a), 0), 1);
}

Dim select(const Dim& flag, const Dim& if_one, const Dim& if_zero) {
  if (flag.is_constant()) {
    return flag == 0 ? if_zero : if_one;
  }
  const Dim blend = if_zero + (flag * (if_one - if_zero));
  // Says what the polynomial's own bounds lose: a choice between sizes is a size.
  return if_one.lower_bound() >= 0 && if_zero.lower_bound() >= 0 ? max(blend, 0) : blend;
}

Dim sum(std::span<const Dim> dims) {
  Terms terms;
  for (const Dim& dim : dims) {
    if (dim.is_unknown()) {
      return dim;
    }
    for (Term& term : terms_of(dim)) {
      terms.push_back(std::move(term));
    }
  }
  return sum_of(std::move(terms));
}

Dim product(std::span<const Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies<>());
}

}  // namespace offramp
