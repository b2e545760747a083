#pragma once

#include "backends/cpu/engine/planner.hpp"

// What the steps of attention share.

namespace offramp::cpu {

/// Fewer queries than this do not repay packing the keys and values.
inline constexpr Index min_packed_queries = 4;
inline constexpr Index max_query_block = 48;

/// A tensor of [batch, head, row, column].
struct Heads {
  Location location;
  Index batch_stride = 0;
  Index head_stride = 0;
  Index row_stride = 0;
  Index column_stride = 1;
  Index element_bytes = sizeof(float);

  static Heads of(const View& view);
  bool is_given() const { return location.block >= 0; }
  template <class T = float>
  T* at(const Frame& frame, Index sample, Index head, Index row = 0) const {
    const Index offset = sample * batch_stride + head * head_stride + row * row_stride;
    return reinterpret_cast<T*>(frame.at<std::byte>(location) + offset * element_bytes);
  }
};

View with_adjacent_columns(Planner& planner, ir::ValueId value);

/// Multiplies rows by a factor; `out` may be the rows.
void scale_rows(const Kernels& kernels, const RowSet& rows, double factor, float* out,
                Index out_stride);

/// The optional inputs 3 and 4 of an attention, broadcast to its scores.
class AttentionMasks {
 public:
  AttentionMasks() = default;
  AttentionMasks(Planner& planner, const ir::Node& node, const Shape& scores, double fill);

  /// Applies them to `size` scores of one query, from column `first` on. What is still to be added
  /// is returned, for the softmax to add as it reads; it may be null.
  const float* apply(const Frame& frame, Index sample, Index head, Index query, Index first,
                     float* scores, Index size) const;

 private:
  Heads mask_;
  Heads keep_;
  float fill_ = 0;
};

}  // namespace offramp::cpu
