#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.hpp"

namespace offramp::passes {

/// A constant [depth, columns] matrix of 8 bits or fewer, with a scale and a zero point for each
/// block of rows in each column.
struct BlockWeights {
  /// What `value` is dequantised from, if that is such a matrix whose blocks fill whole words.
  static std::optional<BlockWeights> match(const ir::Graph& graph, ir::ValueId value);

  std::int64_t depth() const { return values.shape()[0]; }
  std::int64_t columns() const { return values.shape()[1]; }
  std::int64_t blocks() const { return scales.shape()[0]; }
  /// 4 or 8: the room that a kernel gives each value.
  int bits() const;
  /// As an `UnsignedReader` would give it, if the tensor shows that all blocks share one.
  std::optional<int> shared_zero() const;
  /// Stores float32 scales in 16 bits, if that loses nothing. It may have to read them.
  void narrow_scales();

  Tensor values;
  Tensor scales;
  /// Undefined for zeros.
  Tensor zero_points;
  std::int64_t block_size = 0;
};

/// Reads a matrix of 8 bits or fewer. Signed elements are moved up to be unsigned.
class UnsignedReader {
 public:
  explicit UnsignedReader(const Tensor& matrix);

  unsigned at(std::int64_t row, std::int64_t column) const {
    const std::size_t bit = bit_of(row, column);
    return (bytes_[bit / 8] >> bit % 8 & ((1U << bits_) - 1)) ^ flip_;
  }
  /// The column's next four bytes or eight nibbles, the first in the lowest bits. Rows past the end
  /// are zeros.
  std::uint32_t word_at(std::int64_t row, std::int64_t column) const;

 private:
  std::size_t bit_of(std::int64_t row, std::int64_t column) const {
    return static_cast<std::size_t>(offset_ + (row * row_stride_) + (column * column_stride_)) *
           bits_;
  }

  const std::uint8_t* bytes_;
  std::int64_t offset_;
  std::int64_t rows_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
  unsigned bits_;
  unsigned flip_;
};

}  // namespace offramp::passes
