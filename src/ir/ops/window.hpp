#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// The geometry of a sliding window, with one entry per spatial axis in every list. Output position
/// `o` and tap `k` meet input position `o * stride + k * dilation - pad_before`.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  /// Symbolic where SAME padding meets an open size.
  Dims pads_before;
  Dims pads_after;

  int rank() const { return static_cast<int>(kernel.size()); }
  /// The input positions that one window spans.
  std::int64_t extent(int axis) const { return ((kernel[axis] - 1) * dilations[axis]) + 1; }

  void fields(Fields& fields) const;
};

}  // namespace offramp::ir
