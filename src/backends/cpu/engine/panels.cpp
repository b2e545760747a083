#include "backends/cpu/engine/panels.hpp"

#include <cstring>

#include "backends/cpu/engine/copy.hpp"

namespace offramp::cpu {
namespace {

/// Rows taken across all panels before moving down, so that each page of the source is visited
/// once.
constexpr Index rows_at_once = 32;

/// Copies in pieces of a size that the compiler knows, which it does without a call.
void copy_rows(const std::byte* from, Index stride, float* to, Index rows, Index width) {
  for (Index row = 0; row < rows; ++row, from += stride * 4, to += width) {
    for (Index column = 0; column < width; column += max_lanes) {
      std::memcpy(to + column, from + column * 4, max_lanes * sizeof(float));
    }
  }
}

void pack_rows(const std::byte* from, SourceStrides strides, float* to, Index rows, Index columns,
               Index width) {
  if (strides.column == 1 && columns % max_lanes == 0) {
    copy_rows(from, strides.depth, to, rows, width);
    return;
  }
  if (columns < width) {
    std::fill_n(to, rows * width, 0.0F);
  }
  copy_block(from, {strides.depth, strides.column}, reinterpret_cast<std::byte*>(to), {width, 1},
             rows, columns, sizeof(float));
}

}  // namespace

void pack_panels(const PanelLayout& layout, const void* source, SourceStrides strides, Index begin,
                 Index end, float* matrix) {
  for (Index k = 0; k < layout.depth; k += rows_at_once) {
    const Index rows = std::min(rows_at_once, layout.depth - k);
    for (Index panel = begin; panel < end; ++panel) {
      const Index width = layout.width_of(panel);
      for (Index segment = 0; segment < layout.segments; ++segment) {
        const Index offset = segment * strides.segment + k * strides.depth +
                             panel * layout.panel_width * strides.column;
        pack_rows(static_cast<const std::byte*>(source) + offset * 4, strides,
                  matrix + layout.panel_offset(panel) + layout.row_of(segment, k) * width, rows,
                  layout.columns_in(panel), width);
      }
    }
  }
}

}  // namespace offramp::cpu
