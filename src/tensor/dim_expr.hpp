#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "support/hash.hpp"
#include "tensor/dim.hpp"

namespace offramp {

/// The inside of a Dim that is not constant; private to the files that implement Dim.
///
/// A Dim is a polynomial whose variables ("atoms") are symbols and the operations that do not
/// distribute. The fingerprint of that canonical form is its identity, which gives what interning
/// would without a table that grows for ever and that every module would need to share.
struct DimExpr {
  enum class Kind : std::uint8_t { Symbol, Unknown, Sum, FloorDiv, Min, Max, Broadcast };

  struct Term {
    std::int64_t coefficient;
    /// Atoms in canonical order, repeated for powers. None for the constant term.
    Dims factors;
  };
  /// In canonical order: highest degree first, so the constant term is last.
  using Terms = std::vector<Term>;

  static constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  static constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

  Kind kind = Kind::Symbol;
  std::string name = {};
  Terms terms = {};
  Dims operands = {};

  // Filled in by `make`.
  Fingerprint identity = {};
  std::int64_t lower = lowest;
  std::int64_t upper = highest;
  /// Those it depends on; empty for a symbol itself.
  Dims symbols = {};
  /// It can grow with the length of a graph, so no recursion may follow it.
  int depth = 0;

  /// Calls `visit` with each factor of each term, and with each operand.
  template <class Visit>
  void for_each_part(const Visit& visit) const {
    for (const Term& term : terms) {
      for (const Dim& factor : term.factors) {
        visit(factor);
      }
    }
    for (const Dim& operand : operands) {
      visit(operand);
    }
  }

  /// Null for a constant.
  static const DimExpr* of(const Dim& dim) { return dim.expr_.get(); }
  static bool is(const Dim& dim, Kind kind) { return of(dim) != nullptr && of(dim)->kind == kind; }
  static Dim wrap(DimExpr expr);
  /// Completes a Sum or an operation, whose parts are canonical. Constant if its bounds meet.
  static Dim make(DimExpr expr);
};

/// Calls `finish` for `root` and for all within it that `is_pending`, parts before wholes, without
/// recursion. A Dim that is finished must be pending no more, and a constant never.
template <class IsPending, class Finish>
void finish_parts_first(const Dim& root, const IsPending& is_pending, const Finish& finish) {
  for (std::vector<const Dim*> stack = {&root}; !stack.empty();) {
    const Dim& dim = *stack.back();
    const std::size_t height = stack.size();
    if (!is_pending(dim)) {
      stack.pop_back();
      continue;
    }
    DimExpr::of(dim)->for_each_part([&](const Dim& part) {
      if (is_pending(part)) {
        stack.push_back(&part);
      }
    });
    if (stack.size() == height) {
      finish(dim);
      stack.pop_back();
    }
  }
}

/// The order of atoms and of the operands of Min, Max and Broadcast.
bool canonically_before(const Dim& a, const Dim& b);

DimExpr::Terms terms_of(const Dim& dim);
/// Sorts and combines any terms into a canonical Dim.
Dim sum_of(DimExpr::Terms terms);

/// Rounds towards negative infinity; zero for a zero divisor.
std::int64_t floor_quotient(std::int64_t a, std::int64_t b);

}  // namespace offramp
