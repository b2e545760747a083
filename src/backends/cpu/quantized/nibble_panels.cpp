#include "backends/cpu/quantized/nibble_panels.hpp"

#include <cstring>

#include "ir/ops/quantize.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::cpu {
namespace {

/// Up to here the sums of a block fit the kernel's integers.
constexpr Index max_block_size = 1024;

/// Reads a matrix of a packed type. Signed elements are moved up to be unsigned.
class PackedReader {
 public:
  explicit PackedReader(const Tensor& matrix)
      : bytes_(static_cast<const Byte*>(Storage::buffer(matrix)->address())),
        offset_(Storage::offset(matrix)),
        row_stride_(matrix.strides()[0]),
        column_stride_(matrix.strides()[1]),
        bits_(bit_width(matrix.dtype())),
        zero_(is_signed_integer(matrix.dtype()) ? 1U << (bits_ - 1) : 0) {}

  unsigned zero() const { return zero_; }
  unsigned at(Index row, Index column) const {
    const auto bit =
        static_cast<std::size_t>(offset_ + row * row_stride_ + column * column_stride_) * bits_;
    return (bytes_[bit / 8] >> bit % 8 & ((1U << bits_) - 1)) ^ zero_;
  }

 private:
  const Byte* bytes_;
  Index offset_;
  Index row_stride_;
  Index column_stride_;
  unsigned bits_;
  unsigned zero_;
};

}  // namespace

std::optional<BlockWeights> BlockWeights::match(const ir::Graph& graph, ir::ValueId value) {
  const auto* op = graph.produced_by<ir::Dequantize>(value);
  if (op == nullptr || op->to != DType::Float32 || op->axis != 0 || op->block_size == 0 ||
      op->block_size % nibbles_per_word != 0 || op->block_size > max_block_size) {
    return std::nullopt;
  }
  const ir::Node& node = graph.producing_node(value);
  const Tensor* values = graph.constant(node.input(0));
  const Tensor* scales = graph.constant(node.input(1));
  const Tensor none;
  const Tensor* zeros = node.input(2) == ir::ValueId::None ? &none : graph.constant(node.input(2));
  if (values == nullptr || scales == nullptr || zeros == nullptr || scales->rank() != 2 ||
      scales->dtype() != DType::Float32 || !is_integer(values->dtype()) ||
      bit_width(values->dtype()) > 4 || values->size() == 0) {
    return std::nullopt;
  }
  return BlockWeights{*values, *scales, *zeros, op->block_size};
}

std::shared_ptr<const NibblePanels> NibblePanels::add(WeightStore& store, const Kernels& kernels,
                                                      const BlockWeights& weights) {
  auto panels = std::make_shared<NibblePanels>(kernels, weights);
  store.add_packer(
      panels->word_count() * quad + panels->parameter_count() * (sizeof(float) + sizeof(Byte)),
      [panels, weights](Team& team, std::byte* memory) { panels->pack(team, weights, memory); });
  return panels;
}

NibblePanels::NibblePanels(const Kernels& kernels, const BlockWeights& weights)
    : layout_(PanelLayout::of(kernels, 1, 1, weights.values.shape()[0], weights.values.shape()[1])),
      block_size_(weights.block_size),
      blocks_(divide_up(layout_.depth, block_size_)) {}

NibblePanel NibblePanels::panel(Index panel, Index first_block) const {
  const Index start = (panel * blocks_ + first_block) * layout_.panel_width;
  return {words_ + start * block_size_ / nibbles_per_word,
          scales_ + start,
          zeros_ + start,
          layout_.panel_width,
          blocks_ - first_block,
          block_size_};
}

void NibblePanels::pack(Team& team, const BlockWeights& weights, std::byte* memory) {
  words_ = reinterpret_cast<std::int32_t*>(memory);
  scales_ = reinterpret_cast<float*>(words_ + word_count());
  zeros_ = reinterpret_cast<Byte*>(scales_ + parameter_count());
  team.run(layout_.panels(), [&](Index panel, int /*thread*/) {
    for (Index column = 0; column < layout_.panel_width; ++column) {
      pack_column(weights, panel * layout_.panel_width + column);
    }
  });
}

/// Columns past the end repeat the last, and rows past the end meet only zeros.
void NibblePanels::pack_column(const BlockWeights& weights, Index column) {
  const PackedReader values(weights.values);
  const Index width = layout_.panel_width;
  const Index source = std::min(column, layout_.columns - 1);
  const Index start = column / width * blocks_ * width;
  const Strides& strides = weights.scales.strides();
  const std::byte* scales = weights.scales.bytes() + source * strides[1] * Index{sizeof(float)};
  const bool has_zeros = weights.zero_points.dtype() != DType::Undefined;
  const PackedReader zeros(has_zeros ? weights.zero_points : weights.values);
  for (Index block = 0; block < blocks_; ++block) {
    const Index at = start + block * width + column % width;
    std::memcpy(scales_ + at, scales + block * strides[0] * Index{sizeof(float)}, sizeof(float));
    zeros_[at] = has_zeros ? zeros.at(block, source) : values.zero();
  }
  std::int32_t* word = words_ + start * block_size_ / nibbles_per_word + column % width;
  const Index depth = layout_.depth;
  for (Index k = 0; k < blocks_ * block_size_; k += nibbles_per_word, word += width) {
    std::uint32_t bits = 0;
    for (unsigned i = 0; i < nibbles_per_word && k + i < depth; ++i) {
      bits |= values.at(k + i, source) << (i % 4 * 8 + i / 4 * 4);
    }
    *word = static_cast<std::int32_t>(bits);
  }
}

}  // namespace offramp::cpu
