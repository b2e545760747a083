#include "tensor/dim.hpp"

#include <algorithm>
#include <atomic>

#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/dim_expr.hpp"

namespace offramp {
namespace {

using Kind = DimExpr::Kind;

Dim new_symbol(std::string name, std::int64_t lower) {
  // The counter's address tells this copy of the library from the copies in modules.
  static std::atomic<std::uint64_t> counter = 0;
  const Fingerprint identity = {++counter, reinterpret_cast<std::uintptr_t>(&counter)};
  return DimExpr::wrap({.name = std::move(name), .identity = identity, .lower = lower});
}

std::string print(const Dim& dim, int levels);

std::string print_factor(const Dim& dim, int levels) {
  const bool compound = DimExpr::is(dim, Kind::Sum) || DimExpr::is(dim, Kind::FloorDiv);
  return compound ? "(" + print(dim, levels) + ")" : print(dim, levels);
}

std::string print_sum(const DimExpr::Terms& terms, int levels) {
  std::string text;
  for (const DimExpr::Term& term : terms) {
    std::vector<std::string> parts;
    if (term.factors.empty() || (term.coefficient != 1 && term.coefficient != -1)) {
      parts.push_back(std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0));
    }
    for (const Dim& factor : term.factors) {
      parts.push_back(print_factor(factor, levels));
    }
    text += term.coefficient < 0 ? "-" : (text.empty() ? "" : "+");
    text += join(parts, "*");
  }
  return text;
}

/// Expressions share their parts, so printing all of a deep one could take exponential time.
std::string print(const Dim& dim, int levels) {
  const DimExpr* expr = DimExpr::of(dim);
  if (expr == nullptr) {
    return std::to_string(dim.value());
  }
  if (expr->depth == 0) {
    return expr->name;
  }
  if (levels-- == 0) {
    return "...";
  }
  if (expr->kind == Kind::Sum) {
    return print_sum(expr->terms, levels);
  }
  if (expr->kind == Kind::FloorDiv) {
    return print_factor(expr->operands[0], levels) + "//" + print_factor(expr->operands[1], levels);
  }
  auto operands = transformed<std::vector<std::string>>(
      expr->operands, [&](const Dim& operand) { return print(operand, levels); });
  std::ranges::sort(operands);
  const char* name = expr->kind == Kind::Min   ? "min"
                     : expr->kind == Kind::Max ? "max"
                                               : "broadcast";
  return fmt::format("{}({})", name, join(operands));
}

}  // namespace

Dim Dim::size_symbol(std::string name) {
  return new_symbol(std::move(name), 0);
}

Dim Dim::integer_symbol(std::string name) {
  return new_symbol(std::move(name), DimExpr::lowest);
}

Dim Dim::unknown() {
  return DimExpr::wrap({.kind = Kind::Unknown, .name = "?", .identity = {0, 1}});
}

bool Dim::is_symbol() const {
  return DimExpr::is(*this, Kind::Symbol);
}

bool Dim::is_unknown() const {
  return DimExpr::is(*this, Kind::Unknown);
}

std::int64_t Dim::value() const {
  if (!is_constant()) {
    fail<UnsupportedError>("expected a constant size, found {}; pin the input shapes", *this);
  }
  return constant_;
}

std::int64_t Dim::lower_bound() const {
  return is_constant() ? constant_ : expr_->lower;
}

std::int64_t Dim::upper_bound() const {
  return is_constant() ? constant_ : expr_->upper;
}

void Dim::collect_symbols(Dims& symbols) const {
  if (is_symbol()) {
    if (!contains(symbols, *this)) {
      symbols.push_back(*this);
    }
  } else if (!is_constant()) {
    DimSet all;
    for (const Dim& symbol : symbols) {
      all.insert(symbol);
    }
    all.insert_symbols(*this);
    symbols = std::move(all).take();
  }
}

std::uint64_t Dim::hash() const {
  std::string key;
  append_bytes(
      key, is_constant() ? Fingerprint{static_cast<std::uint64_t>(constant_), 0} : expr_->identity);
  return fingerprint(key).low;
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    return a.constant() == b.constant();
  }
  return a.expr_->identity == b.expr_->identity;
}

std::string to_string(const Dim& dim) {
  constexpr int printed_levels = 6;
  return print(dim, printed_levels);
}

Dims to_dims(std::span<const std::int64_t> values) {
  return {values.begin(), values.end()};
}

std::optional<Shape> constants_of(std::span<const Dim> dims) {
  Shape values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) {
      return std::nullopt;
    }
    values.push_back(dim.value());
  }
  return values;
}

}  // namespace offramp
