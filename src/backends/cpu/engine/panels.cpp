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

void pack_rows(const std::byte* from, SourceStrides strides, std::byte* to, Index rows,
               Index columns, Index width, Index bytes) {
  if (bytes == sizeof(float) && strides.column == 1 && columns == width && width % max_lanes == 0) {
    copy_rows(from, strides.depth, reinterpret_cast<float*>(to), rows, width);
    return;
  }
  if (columns < width) {
    std::fill_n(to, rows * width * bytes, std::byte{0});
  }
  copy_block(from, {strides.depth, strides.column}, to, {width, 1}, rows, columns, bytes);
}

void pack_pairs(const std::byte* from, SourceStrides strides, std::byte* to, Index rows,
                Index columns, Index width, Index /*bytes*/) {
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < width; ++column) {
      float value = 0;
      if (column < columns) {
        std::memcpy(&value, from + (row * strides.depth + column * strides.column) * 4, 4);
      }
      const std::uint16_t bits = bfloat16_bits(value);
      std::memcpy(to + ((row / 2 * width + column) * 2 + row % 2) * 2, &bits, 2);
    }
  }
}

}  // namespace

void pack_panels(const PanelLayout& layout, const void* source, SourceStrides strides, Index begin,
                 Index end, void* matrix) {
  const Index bytes = element_size(layout.dtype);
  const auto pack = layout.in_pairs ? pack_pairs : pack_rows;
  for (Index k = 0; k < layout.depth; k += rows_at_once) {
    const Index rows = std::min(rows_at_once, layout.depth - k);
    for (Index panel = begin; panel < end; ++panel) {
      const Index width = layout.width_of(panel);
      for (Index segment = 0; segment < layout.segments; ++segment) {
        const Index offset = segment * strides.segment + k * strides.depth +
                             panel * layout.panel_width * strides.column;
        const Index place = layout.panel_offset(panel) + layout.row_of(segment, k) * width;
        pack(static_cast<const std::byte*>(source) + layout.source_bytes(offset), strides,
             static_cast<std::byte*>(matrix) + place * bytes, rows, layout.columns_in(panel), width,
             bytes);
      }
    }
  }
}

}  // namespace offramp::cpu
