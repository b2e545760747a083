#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "offramp/export.hpp"
#include "offramp/tensor.hpp"

namespace offramp {

class Sequence;

/// What a model takes and returns: nearly always a tensor, but ONNX also has sequences, maps and
/// optionals. An optional that holds something is just that something.
class OFFRAMP_API Value {
 public:
  enum class Kind : std::uint8_t { None, Tensor, Sequence, Map };

  /// An empty optional.
  Value() = default;
  Value(Tensor tensor) : kind_(Kind::Tensor), tensor_(std::move(tensor)) {}

  static Value sequence(std::vector<Value> elements);
  /// `keys` and `values` have rank 1 and the same length.
  static Value map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }

  /// Each of these throws an InputError if the value is of another kind.
  const Tensor& tensor() const;
  const std::vector<Value>& elements() const;
  const Tensor& keys() const;
  const Tensor& values() const;

 private:
  friend class Sequence;

  void expect(Kind kind) const;

  Kind kind_ = Kind::None;
  Tensor tensor_;
  std::shared_ptr<const Sequence> parts_;
};

OFFRAMP_API std::string_view to_string(Value::Kind kind);

/// Values by name, in the order in which they were added.
class OFFRAMP_API NamedValues {
 public:
  using Entry = std::pair<std::string, Value>;

  NamedValues() = default;
  NamedValues(std::initializer_list<Entry> entries);

  /// Adds the value, or replaces the one of that name.
  void set(std::string name, Value value);
  /// Null if there is none.
  const Value* find(std::string_view name) const;
  /// Throws an InputError if there is none.
  const Value& at(std::string_view name) const;

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::size_t position_of(std::string_view name) const;

  std::vector<Entry> entries_;
  /// Empty while there are so few entries that searching them is quicker.
  std::map<std::string, std::size_t, std::less<>> positions_;
};

/// A fixed size, or the name of an open one.
using Dimension = std::variant<std::int64_t, std::string>;

}  // namespace offramp
