#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "offramp/tensor.hpp"

// Plain conversions between element types. They read host tensors of any strides and alignment and
// return contiguous ones. Reference evaluators widen to double or int64, compute, and narrow again.

namespace offramp {

enum class ExponentRounding : std::uint8_t { Up, Down, Nearest };

struct CastRules {
  /// Out-of-range values become the largest finite value of an 8-bit float, not infinity or NaN.
  bool saturate = true;
  /// For Float8E8M0, which holds only powers of two.
  ExponentRounding rounding = ExponentRounding::Up;
};

/// ONNX's Cast: floats round to nearest even, floats truncate to integers, integers wrap.
Tensor cast(const Tensor& tensor, DType to, CastRules rules = {});

std::vector<double> to_doubles(const Tensor& tensor);
/// UInt64 keeps its bit pattern.
std::vector<std::int64_t> to_ints(const Tensor& tensor);

Tensor from_doubles(DType dtype, Shape shape, std::span<const double> values);
Tensor from_ints(DType dtype, Shape shape, std::span<const std::int64_t> values);

}  // namespace offramp
