#include "passes/quantized/block_weights.hpp"

#include <algorithm>
#include <cstring>

#include "ir/ops/quantize.hpp"
#include "passes/quantized/group.hpp"
#include "tensor/dtype.hpp"
#include "tensor/file_buffer.hpp"
#include "tensor/storage.hpp"

namespace offramp::passes {
namespace {

/// The nibbles in a word, which is what a block must be a multiple of.
constexpr std::int64_t block_multiple = 8;
/// Up to here the sums of a block fit the kernels' integers, and their workspaces stay small.
constexpr std::int64_t max_block_size = 1024;

unsigned unsigned_zero(DType dtype) {
  return is_signed_integer(dtype) ? 1U << (bit_width(dtype) - 1) : 0;
}

/// None unless every value is a bfloat16, as it is where the weights once were.
std::optional<Tensor> exactly_as_bfloat16(const Tensor& matrix) {
  const Shape& shape = matrix.shape();
  const Tensor narrow = uninitialized(DType::BFloat16, {shape[1], shape[0]});
  const std::byte* from = matrix.bytes();
  auto* to = reinterpret_cast<std::uint16_t*>(narrow.bytes());
  for (std::int64_t column = 0; column < shape[1]; ++column) {
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      std::uint32_t bits = 0;
      const std::int64_t at = (row * matrix.strides()[0]) + (column * matrix.strides()[1]);
      std::memcpy(&bits, from + (at * std::int64_t{sizeof(bits)}), sizeof(bits));
      if ((bits & 0xFFFF) != 0) {
        return std::nullopt;
      }
      *to++ = bits >> 16;
    }
  }
  return transposed_view(narrow, {1, 0});
}

}  // namespace

std::optional<BlockWeights> BlockWeights::match(const ir::Graph& graph, ir::ValueId value) {
  const auto* op = graph.produced_by<ir::Dequantize>(value);
  if (op == nullptr || op->to == DType::Float64 || op->axis != 0 || op->block_size == 0 ||
      op->block_size % block_multiple != 0 || op->block_size > max_block_size ||
      !dequantizes_weights(graph, graph.producing_node(value))) {
    return std::nullopt;
  }
  const ir::Node& node = graph.producing_node(value);
  const Tensor& values = *graph.constant(node.input(0));
  const Tensor& scales = *graph.constant(node.input(1));
  const int scale_bits = bit_width(scales.dtype());
  if (scales.rank() != 2 || (scale_bits != 16 && scale_bits != 32) || !is_integer(values.dtype()) ||
      bit_width(values.dtype()) > 8 || values.size() == 0) {
    return std::nullopt;
  }
  const bool has_zeros = node.input(2) != ir::ValueId::None;
  return BlockWeights{values, scales, has_zeros ? *graph.constant(node.input(2)) : Tensor(),
                      op->block_size};
}

int BlockWeights::bits() const {
  return std::max(bit_width(values.dtype()), 4);
}

std::optional<int> BlockWeights::shared_zero() const {
  if (zero_points.dtype() == DType::Undefined) {
    return unsigned_zero(values.dtype());
  }
  for (const int axis : {0, 1}) {
    if (zero_points.shape()[axis] > 1 && zero_points.strides()[axis] != 0) {
      return std::nullopt;
    }
  }
  return UnsignedReader(zero_points).at(0, 0);
}

void BlockWeights::narrow_scales() {
  scales = before_widening(scales);
  if (scales.dtype() == DType::Float32) {
    scales = exactly_as_bfloat16(scales).value_or(scales);
  }
}

UnsignedReader::UnsignedReader(const Tensor& matrix)
    : bytes_(static_cast<const std::uint8_t*>(Storage::buffer(matrix)->address())),
      offset_(Storage::offset(matrix)),
      rows_(matrix.shape()[0]),
      row_stride_(matrix.strides()[0]),
      column_stride_(matrix.strides()[1]),
      bits_(bit_width(matrix.dtype())),
      flip_(unsigned_zero(matrix.dtype())) {}

std::uint32_t UnsignedReader::word_at(std::int64_t row, std::int64_t column) const {
  const unsigned room = std::max(bits_, 4U);
  const std::int64_t count = 32 / room;
  std::uint32_t word = 0;
  if (const std::size_t bit = bit_of(row, column);
      row_stride_ == 1 && room == bits_ && bit % 8 == 0 && row + count <= rows_) {
    std::memcpy(&word, bytes_ + (bit / 8), sizeof(word));
    return word ^ (flip_ * (room == 4 ? 0x11111111 : 0x01010101));
  }
  for (std::int64_t i = 0; i < std::min(count, rows_ - row); ++i) {
    word |= at(row + i, column) << (i * room);
  }
  return word;
}

}  // namespace offramp::passes
