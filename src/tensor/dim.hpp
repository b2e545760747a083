#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "offramp/tensor.hpp"

namespace offramp {

struct DimExpr;

/// An integer known as an expression over symbols: a size, an offset, a padding.
///
/// Expressions are kept as canonical polynomials, so `==` means *provably* equal and `!=` only "not
/// provably equal". Arithmetic that overflows throws a ModelError.
class Dim {
 public:
  Dim() = default;
  Dim(std::int64_t value) : constant_(value) {}

  /// A new symbol that is never negative. Its name is only for messages.
  static Dim size_symbol(std::string name);
  /// A new symbol of either sign.
  static Dim integer_symbol(std::string name);
  /// What `infer` returns for a size that depends on data; the graph puts a new symbol in its
  /// place. Arithmetic on it stays unknown.
  static Dim unknown();

  bool is_constant() const { return expr_ == nullptr; }
  bool is_symbol() const;
  bool is_unknown() const;
  std::optional<std::int64_t> constant() const {
    return is_constant() ? std::optional(constant_) : std::nullopt;
  }
  /// The value of a constant; throws otherwise.
  std::int64_t value() const;

  /// Provable bounds; the limits of int64 stand for "none".
  std::int64_t lower_bound() const;
  std::int64_t upper_bound() const;

  /// Adds the symbols that this depends on to `symbols`, each once. That takes time for each symbol
  /// that is there already, so gather those of many dims in a `DimSet`.
  void collect_symbols(std::vector<Dim>& symbols) const;

  std::uint64_t hash() const;
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct DimExpr;

  std::int64_t constant_ = 0;
  std::shared_ptr<const DimExpr> expr_;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
/// Rounds towards negative infinity. Common factors cancel, and otherwise dividing by zero gives
/// zero: guard the divisor if it matters.
Dim floor_div(const Dim& a, const Dim& b);
/// Rounds towards positive infinity.
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// Whichever is not 1. This is not `max`: 0 with 1 gives 0.
Dim broadcast(const Dim& a, const Dim& b);
/// 1 or 0.
Dim is_less(const Dim& a, const Dim& b);
Dim is_equal(const Dim& a, const Dim& b);
/// `flag` is 1 or 0.
Dim select(const Dim& flag, const Dim& if_one, const Dim& if_zero);
/// In one step, whereas adding one at a time would make every partial sum.
Dim sum(std::span<const Dim> dims);
Dim product(std::span<const Dim> dims);

std::string to_string(const Dim& dim);

Dims to_dims(std::span<const std::int64_t> values);
/// The values, if all are constant.
std::optional<Shape> constants_of(std::span<const Dim> dims);

/// Distinct dims in the order in which they were added, each found in constant time.
class DimSet {
 public:
  /// The position of `dim`, which is added unless it is there.
  std::size_t insert(const Dim& dim);
  /// Adds the symbols that `dim` depends on.
  void insert_symbols(const Dim& dim);
  std::optional<std::size_t> find(const Dim& dim) const;
  /// Keeps the storage.
  void clear();

  const Dims& dims() const { return dims_; }
  Dims take() && { return std::move(dims_); }

 private:
  void enter(std::size_t position);

  Dims dims_;
  /// Positions plus one, by hash, with linear probing. Empty while a search of `dims_` is quicker.
  std::vector<std::size_t> table_;
};

/// The values that symbols have in one run. It remembers large expressions that it has evaluated,
/// so only one thread may use it at a time.
class Bindings {
 public:
  /// Sets or replaces the value of `symbol`.
  void bind(const Dim& symbol, std::int64_t value);
  std::optional<std::int64_t> find(const Dim& symbol) const;
  /// Forgets every value but keeps the storage.
  void clear();

  /// These throw if a symbol has no value.
  std::int64_t operator()(const Dim& dim) const;
  Shape operator()(std::span<const Dim> dims) const;

 private:
  struct Values {
    DimSet dims;
    std::vector<std::int64_t> numbers;

    std::optional<std::int64_t> find(const Dim& dim) const;
    /// Says whether that replaced a value.
    bool set(const Dim& dim, std::int64_t value);
    void clear();
  };

  std::int64_t evaluate_large(const Dim& dim) const;

  Values symbols_;
  mutable Values evaluated_;
};

}  // namespace offramp
