#pragma once

#include <cstdint>
#include <string>

#include "offramp/value.hpp"
#include "tensor/dim.hpp"

namespace offramp::ir {

/// What is known about a value before a run.
///
/// Shapes are logical: a convolution's input is always [N, C, ...], however a device lays it out.
struct Type {
  /// For a sequence this and the shape describe its elements; for a map, its values.
  DType dtype = DType::Undefined;
  /// Dims may be unknown only where `is_shaped_tensor()` is false.
  Dims shape = {};
  /// False if even the rank is unknown until run time; `shape` is then empty.
  bool ranked = true;
  /// `None` if the kind itself is unknown until run time.
  Value::Kind kind = Value::Kind::Tensor;
  /// Whether the value may also be an empty optional.
  bool optional = false;

  static Type unranked(DType dtype) { return {.dtype = dtype, .ranked = false}; }
  static Type of(const Tensor& tensor) { return {tensor.dtype(), to_dims(tensor.shape())}; }

  int rank() const { return static_cast<int>(shape.size()); }
  /// Only such values reach devices, and only such values are inputs to the ordinary tensor ops.
  bool is_shaped_tensor() const {
    return kind == Value::Kind::Tensor && ranked && !optional && dtype != DType::Undefined;
  }

  friend bool operator==(const Type&, const Type&) = default;
};

using Types = std::vector<Type>;

/// The most precise type that covers both: dims that may differ become unknown.
Type common_type(const Type& a, const Type& b);

/// Such as "float32[batch, 3, 224, 224]".
std::string to_string(const Type& type);

}  // namespace offramp::ir
