#include <algorithm>
#include <unordered_map>

#include "support/checked.hpp"
#include "support/fail.hpp"
#include "tensor/dim_expr.hpp"

namespace offramp {
namespace {

using Kind = DimExpr::Kind;

class Evaluator {
 public:
  explicit Evaluator(const Bindings& bindings) : bindings_(&bindings) {}

  std::int64_t operator()(const Dim& dim) {
    const DimExpr* expr = DimExpr::of(dim);
    if (expr == nullptr) {
      return dim.value();
    }
    if (expr->depth == 0) {
      if (const std::optional<std::int64_t> value = bindings_->find(dim)) {
        return *value;
      }
      fail<Error>("internal error: the size {} is needed before it is known", dim);
    }
    // Deep expressions share parts, which a plain recursion would visit exponentially often.
    constexpr int shallow = 4;
    if (expr->depth <= shallow) {
      return compute(*expr);
    }
    if (const auto found = known_.find(expr); found != known_.end()) {
      return found->second;
    }
    const std::int64_t value = compute(*expr);
    known_.emplace(expr, value);
    return value;
  }

 private:
  std::int64_t sum(const DimExpr::Terms& terms) {
    std::int64_t total = 0;
    for (const DimExpr::Term& term : terms) {
      std::int64_t part = 1;
      for (const Dim& factor : term.factors) {
        part = checked_multiply(part, (*this)(factor));
      }
      total = checked_add(total, checked_multiply(part, term.coefficient));
    }
    return total;
  }

  std::int64_t compute(const DimExpr& expr) {
    if (expr.kind == Kind::Sum) {
      return sum(expr.terms);
    }
    std::int64_t value = (*this)(expr.operands.front());
    for (std::size_t i = 1; i < expr.operands.size(); ++i) {
      const std::int64_t next = (*this)(expr.operands[i]);
      switch (expr.kind) {
        case Kind::FloorDiv: value = floor_quotient(value, next); break;
        case Kind::Min: value = std::min(value, next); break;
        case Kind::Max: value = std::max(value, next); break;
        default: value = value == 1 ? next : value; break;
      }
    }
    return value;
  }

  const Bindings* bindings_;
  std::unordered_map<const DimExpr*, std::int64_t> known_;
};

}  // namespace

void Bindings::bind(const Dim& symbol, std::int64_t value) {
  for (Entry& entry : entries_) {
    if (entry.symbol == symbol) {
      entry.value = value;
      return;
    }
  }
  entries_.push_back({symbol, value});
}

std::optional<std::int64_t> Bindings::find(const Dim& symbol) const {
  for (const Entry& entry : entries_) {
    if (entry.symbol == symbol) {
      return entry.value;
    }
  }
  return std::nullopt;
}

std::int64_t Bindings::operator()(const Dim& dim) const {
  return dim.is_constant() ? dim.value() : Evaluator(*this)(dim);
}

Shape Bindings::operator()(std::span<const Dim> dims) const {
  Shape shape;
  shape.reserve(dims.size());
  for (const Dim& dim : dims) {
    shape.push_back((*this)(dim));
  }
  return shape;
}

}  // namespace offramp
