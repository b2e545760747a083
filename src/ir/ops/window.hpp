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

  /// Throws a ModelError unless every list has `spatial_rank` entries, all in range.
  void check(int spatial_rank) const;
  /// Which windows may hang over the end of the padded input, by less than a stride.
  enum class Overhang : std::uint8_t { None, First, Last };
  /// How many windows fit along each spatial axis of `x`.
  Dims output_sizes(Inference& inference, const Type& x, Overhang overhang = Overhang::None) const;
  /// For each output position, the row-major input position that one tap meets; -1 in the padding.
  std::vector<std::int64_t> positions(const Shape& tap, const Shape& before, const Shape& input,
                                      const Shape& output) const;

  void fields(Fields& fields) const;
};

/// The sizes after [N, C].
inline Shape spatial_axes(const Shape& shape) {
  return {shape.begin() + 2, shape.end()};
}

}  // namespace offramp::ir
