#pragma once

#include <algorithm>

#include "backends/cpu/engine/target.hpp"
#include "support/checked.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {

/// How right-hand operands lie once packed. Each matrix is cut into panels of `panel_width`
/// columns, and a panel's `segments * depth` rows follow each other. The last panel is narrower,
/// and padded with zeros to whole vectors.
struct PanelLayout {
  Index matrices = 1;
  Index segments = 1;
  Index depth = 0;
  Index columns = 0;
  Index lanes = 1;
  Index panel_width = 1;
  /// Unused rows after each segment.
  Index gap = 0;
  DType dtype = DType::Float32;
  /// Whether the elements are bfloat16, with each two rows interleaved. The depth is then even.
  bool in_pairs = false;

  static PanelLayout of(const Kernels& kernels, Index matrices, Index segments, Index depth,
                        Index columns) {
    return {matrices, segments, depth, columns, kernels.lanes, kernels.panel_width};
  }

  /// The same matrices, for `multiply_typed`.
  PanelLayout for_type(const Kernels& kernels, DType other) const {
    const Index width = kernels.typed_panel_bytes / element_size(other);
    return {matrices, segments, depth, columns, width, width, 0, other};
  }

  Index rows() const { return segments * (depth + gap); }
  Index row_of(Index segment, Index k) const { return segment * (depth + gap) + k; }
  Index panels() const { return divide(columns + panel_width - 1, panel_width).quotient; }
  Index columns_in(Index panel) const {
    return std::min(panel_width, columns - panel * panel_width);
  }
  /// Vectors have a power of two of lanes.
  Index padded(Index count) const { return (count + lanes - 1) & -lanes; }
  Index width_of(Index panel) const { return padded(columns_in(panel)); }
  Index panel_offset(Index panel) const { return panel * panel_width * rows(); }
  Index matrix_size() const { return rows() * padded(columns); }
  Index size() const { return checked_multiply(matrices, matrix_size()); }
  Index bytes(Index elements) const { return checked_multiply(elements, element_size(dtype)); }
  Index source_bytes(Index elements) const { return bytes(elements) * (in_pairs ? 2 : 1); }

  friend bool operator==(const PanelLayout&, const PanelLayout&) = default;
};

/// Where the elements of an unpacked matrix lie.
struct SourceStrides {
  Index segment = 0;
  Index depth = 0;
  Index column = 0;

  friend bool operator==(const SourceStrides&, const SourceStrides&) = default;
};

/// Packs panels `begin` to `end` of one matrix, whose source may be misaligned. It has the layout's
/// type, or float32 for pairs.
void pack_panels(const PanelLayout& layout, const void* source, SourceStrides strides, Index begin,
                 Index end, void* matrix);

}  // namespace offramp::cpu
