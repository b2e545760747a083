#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "offramp/export.hpp"
#include "offramp/tensor.hpp"

namespace offramp {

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
  void expect(Kind kind) const;

  Kind kind_ = Kind::None;
  Tensor tensor_;
  std::shared_ptr<const std::vector<Value>> parts_;
};

OFFRAMP_API std::string_view to_string(Value::Kind kind);

}  // namespace offramp
