#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "offramp/value.hpp"

namespace offramp {

/// The elements of a Value. It never changes, yet a loop can grow or shrink one at either end in
/// amortised constant time: each version is a range of one store, to which elements are only added.
/// Thread-safe.
class Sequence {
  struct Store;

 public:
  /// Throws an InputError unless the value is a sequence.
  static const Sequence& of(const Value& value);

  explicit Sequence(std::vector<Value> elements);
  Sequence(std::shared_ptr<Store> store, std::int64_t first, std::int64_t size);

  std::int64_t size() const { return size_; }
  /// Positions are not checked, here or below.
  Value at(std::int64_t position) const;
  /// The first call may copy them all.
  const std::vector<Value>& elements() const;
  /// Whether every element that is a tensor has this type.
  bool has_only(DType dtype) const;

  /// `element` is no sequence, or a store could come to own itself.
  Value inserted(std::int64_t position, Value element) const;
  Value erased(std::int64_t position) const;

 private:
  static Value range(std::shared_ptr<Store> store, std::int64_t first, std::int64_t size);
  static Value in_new_store(std::vector<Value> elements);
  std::vector<Value> copy() const;

  /// Null if `elements_` were given.
  std::shared_ptr<Store> store_;
  std::int64_t first_ = 0;
  std::int64_t size_;
  mutable std::once_flag is_copied_;
  mutable std::vector<Value> elements_;
  /// For given elements: a bit for each type of tensor among them.
  std::uint64_t dtypes_ = 0;
};

}  // namespace offramp
