#include "backends/cpu/engine/copy.hpp"

#include <array>
#include <cstring>

#include "backends/cpu/engine/block_grid.hpp"
#include "backends/cpu/engine/quad.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

template <Index bytes>
void copy_strided(const std::byte* from, BlockStrides from_strides, std::byte* to,
                  BlockStrides to_strides, Index rows, Index columns) {
  if (columns < 8 && rows > columns) {
    std::swap(rows, columns);
    std::swap(from_strides.row, from_strides.column);
    std::swap(to_strides.row, to_strides.column);
  }
  for (Index row = 0; row < rows; ++row) {
    const std::byte* source = from + row * from_strides.row * bytes;
    std::byte* target = to + row * to_strides.row * bytes;
#pragma GCC unroll 4
    for (Index column = 0; column < columns; ++column) {
      std::memcpy(target + column * to_strides.column * bytes,
                  source + column * from_strides.column * bytes, bytes);
    }
  }
}

/// Strides count bytes.
inline void transpose_four(const std::byte* from, Index from_stride, std::byte* to,
                           Index to_stride) {
  const Quad a = load_quad(from);
  const Quad b = load_quad(from + from_stride);
  const Quad c = load_quad(from + 2 * from_stride);
  const Quad d = load_quad(from + 3 * from_stride);
  const Quad low_ab = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Quad low_cd = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  const Quad high_ab = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  const Quad high_cd = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  store_quad(__builtin_shufflevector(low_ab, low_cd, 0, 1, 4, 5), to);
  store_quad(__builtin_shufflevector(low_ab, low_cd, 2, 3, 6, 7), to + to_stride);
  store_quad(__builtin_shufflevector(high_ab, high_cd, 0, 1, 4, 5), to + 2 * to_stride);
  store_quad(__builtin_shufflevector(high_ab, high_cd, 2, 3, 6, 7), to + 3 * to_stride);
}

/// Interleaves four elements of three planes, as the colours of an image are.
inline void interleave_three(const std::byte* from, Index from_stride, std::byte* to) {
  const Quad a = load_quad(from);
  const Quad b = load_quad(from + from_stride);
  const Quad c = load_quad(from + 2 * from_stride);
  const Quad low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  const Quad high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  store_quad(__builtin_shufflevector(low, __builtin_shufflevector(c, low, 0, 0, 6, 6), 0, 1, 4, 6),
             to);
  store_quad(__builtin_shufflevector(__builtin_shufflevector(low, c, 3, 3, 5, 5), high, 0, 2, 4, 5),
             to + 16);
  const Quad last = __builtin_shufflevector(c, high, 2, 3, 6, 7);
  store_quad(__builtin_shufflevector(last, last, 0, 2, 3, 1), to + 32);
}

/// The reverse.
inline void separate_three(const std::byte* from, std::byte* to, Index to_stride) {
  const Quad a = load_quad(from);
  const Quad b = load_quad(from + 16);
  const Quad c = load_quad(from + 32);
  const Quad low = __builtin_shufflevector(a, b, 1, 2, 4, 5);
  const Quad high = __builtin_shufflevector(b, c, 2, 3, 5, 6);
  store_quad(__builtin_shufflevector(a, high, 0, 3, 4, 6), to);
  store_quad(__builtin_shufflevector(low, high, 0, 2, 5, 7), to + to_stride);
  store_quad(__builtin_shufflevector(low, c, 1, 3, 4, 7), to + 2 * to_stride);
}

/// For four-byte elements whose rows are adjacent in `from` and whose columns are in `to`.
void transpose(const std::byte* from, Index from_stride, std::byte* to, Index to_stride, Index rows,
               Index columns) {
  const Index whole_rows = rows / 4 * 4;
  const Index whole_columns = columns / 4 * 4;
  if (rows == 3 && from_stride == 3) {
    for (Index column = 0; column < whole_columns; column += 4) {
      separate_three(from + column * 12, to + column * 4, to_stride * 4);
    }
    copy_strided<4>(from + whole_columns * 12, {1, 3}, to + whole_columns * 4, {to_stride, 1}, 3,
                    columns - whole_columns);
    return;
  }
  for (Index row = 0; row < whole_rows; row += 4) {
    for (Index column = 0; column < whole_columns; column += 4) {
      transpose_four(from + (column * from_stride + row) * 4, from_stride * 4,
                     to + (row * to_stride + column) * 4, to_stride * 4);
    }
  }
  if (columns == 3 && to_stride == 3) {
    for (Index row = 0; row < whole_rows; row += 4) {
      interleave_three(from + row * 4, from_stride * 4, to + row * 12);
    }
  } else if (whole_columns < columns) {
    copy_strided<4>(from + whole_columns * from_stride * 4, {1, from_stride},
                    to + whole_columns * 4, {to_stride, 1}, whole_rows, columns - whole_columns);
  }
  copy_strided<4>(from + whole_rows * 4, {1, from_stride}, to + whole_rows * to_stride * 4,
                  {to_stride, 1}, rows - whole_rows, columns);
}

class Copy {
 public:
  /// An unset source reads as zero.
  Copy(const View& from, const View& to)
      : grid_(to.shape, {from.strides, to.strides}, to.order()),
        from_(from.location),
        to_(to.location),
        bytes_(element_size(to.dtype)) {
    grid_.transpose_for(0);
  }

  void operator()(const Frame& frame) const {
    static constexpr std::array<std::byte, 16> zero{};
    const std::byte* from = from_.block < 0 ? zero.data() : frame.at<std::byte>(from_);
    auto* to = frame.at<std::byte>(to_);
    grid_.for_each(frame, 1, [&](const BlockGrid::Block& block, int /*thread*/) {
      const std::byte* source = from + grid_.offset(block, 0) * bytes_;
      std::byte* target = to + grid_.offset(block, 1) * bytes_;
      const BlockStrides from_strides{grid_.row_stride(0), grid_.column_stride(0)};
      const BlockStrides to_strides{grid_.row_stride(1), grid_.column_stride(1)};
      if (bytes_ == 4 && from_strides.row == 1 && to_strides.column == 1 &&
          std::min(block.rows, block.columns) >= max_lanes) {
        frame.kernels().transpose(
            {source, from_strides.column, target, to_strides.row, block.rows, block.columns});
      } else {
        copy_block(source, from_strides, target, to_strides, block.rows, block.columns, bytes_);
      }
    });
  }

 private:
  BlockGrid grid_;
  Location from_;
  Location to_;
  Index bytes_;
};

}  // namespace

void copy_block(const std::byte* from, BlockStrides from_strides, std::byte* to,
                BlockStrides to_strides, Index rows, Index columns, Index element_bytes) {
  if (to_strides.column == 1 && from_strides.column == 1 && columns * element_bytes >= 32) {
    for (Index row = 0; row < rows; ++row) {
      std::memcpy(to + row * to_strides.row * element_bytes,
                  from + row * from_strides.row * element_bytes, columns * element_bytes);
    }
  } else if (to_strides.column == 1 && from_strides.row == 1 && element_bytes == 4) {
    transpose(from, from_strides.column, to, to_strides.row, rows, columns);
  } else {
    const auto copy = element_bytes == 1   ? copy_strided<1>
                      : element_bytes == 2 ? copy_strided<2>
                      : element_bytes == 4 ? copy_strided<4>
                      : element_bytes == 8 ? copy_strided<8>
                                           : copy_strided<16>;
    copy(from, from_strides, to, to_strides, rows, columns);
  }
}

void plan_copy(Planner& planner, const View& from, const View& to) {
  if (to.size() > 0) {
    planner.add("copy", Copy(from, to));
  }
}

void plan_border(Planner& planner, Location filler, const View& to, const Shape& start,
                 const Shape& inner) {
  std::vector<Copy> slabs;
  View rest = to;
  for (const int axis : to.order()) {
    const Index end = start[axis] + inner[axis];
    for (const View& slab :
         {narrowed(rest, axis, 0, start[axis]), narrowed(rest, axis, end, to.shape[axis] - end)}) {
      if (slab.size() > 0) {
        slabs.emplace_back(View{to.dtype, slab.shape, Strides(to.rank(), 0), filler}, slab);
      }
    }
    rest = narrowed(rest, axis, start[axis], inner[axis]);
  }
  if (!slabs.empty()) {
    planner.add("fill border", [slabs = std::move(slabs)](const Frame& frame) {
      for (const Copy& slab : slabs) {
        slab(frame);
      }
    });
  }
}

}  // namespace offramp::cpu
