#include "backends/cpu/engine/block_grid.hpp"

#include <utility>

#include "support/checked.hpp"

namespace offramp::cpu {
namespace {

constexpr Index transposed_columns = 32;

}  // namespace

BlockGrid::BlockGrid(const Shape& shape, std::vector<Strides> operands, const AxisOrder& order)
    : shape_(permuted(shape, order)), strides_(std::move(operands)) {
  for (Strides& strides : strides_) {
    strides = permuted(strides, order);
  }
  coalesce_axes(shape_, strides_);
  if (shape_.size() == 1) {
    shape_.insert(shape_.begin(), 1);
    for (Strides& strides : strides_) {
      strides.insert(strides.begin(), 0);
    }
  }
  cut(block_size);
}

void BlockGrid::cut(Index max_columns) {
  block_columns_ = std::min(shape_.back(), max_columns);
  block_rows_ = block_size / block_columns_;
}

void BlockGrid::transpose_for(int operand) {
  const Strides& wanted = strides_[operand];
  const auto axis = std::ranges::find(wanted, 1) - wanted.begin();
  const std::size_t rows = shape_.size() - 2;
  if (wanted.back() == 0 || wanted.back() == 1 || axis > rows) {
    return;
  }
  std::swap(shape_[axis], shape_[rows]);
  for (Strides& strides : strides_) {
    std::swap(strides[axis], strides[rows]);
  }
  cut(std::max(transposed_columns, block_size / shape_[rows]));
}

Index BlockGrid::offset(const Block& block, int operand) const {
  Index offset = block.row * row_stride(operand) + block.column * column_stride(operand);
  Index outer = block.outer;
  for (int axis = static_cast<int>(shape_.size()) - 3; axis >= 0 && outer > 0; --axis) {
    const auto [further, index] = divide(outer, shape_[axis]);
    offset += index * strides_[operand][axis];
    outer = further;
  }
  return offset;
}

void BlockGrid::for_each(const Frame& frame, Index element_cost,
                         FunctionRef<void(const Block&, int thread)> visit) const {
  const Index rows = shape_[shape_.size() - 2];
  const Index columns = shape_.back();
  const Index down = divide_up(rows, block_rows_);
  const Index across = divide_up(columns, block_columns_);
  const Index size = element_count(shape_);
  const Index count = size / (rows * columns) * down * across;
  frame.for_ranges(count, size / count * element_cost, [&](Index begin, Index end, int thread) {
    for (Index i = begin; i < end; ++i) {
      const auto [band, block_in_band] = divide(i, across);
      const auto [outer, band_in_matrix] = divide(band, down);
      const Index row = band_in_matrix * block_rows_;
      const Index column = block_in_band * block_columns_;
      visit({outer, row, column, std::min(block_rows_, rows - row),
             std::min(block_columns_, columns - column)},
            thread);
    }
  });
}

}  // namespace offramp::cpu
