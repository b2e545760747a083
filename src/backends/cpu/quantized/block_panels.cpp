#include "backends/cpu/quantized/block_panels.hpp"

#include <cstring>

#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::cpu {
namespace {

ScaleType scale_type_of(DType dtype) {
  return dtype == DType::Float16    ? ScaleType::Float16
         : dtype == DType::BFloat16 ? ScaleType::BFloat16
                                    : ScaleType::Float32;
}

/// Moves four nibbles to the low halves of four bytes.
std::uint32_t spread_nibbles(std::uint32_t nibbles) {
  nibbles = (nibbles | nibbles << 8) & 0x00FF00FF;
  return (nibbles | nibbles << 4) & 0x0F0F0F0F;
}

}  // namespace

std::shared_ptr<const BlockPanels> BlockPanels::add(WeightStore& store, const Kernels& kernels,
                                                    passes::BlockWeights weights) {
  weights.narrow_scales();
  auto panels = std::make_shared<BlockPanels>(kernels, weights);
  const Index per_block =
      panels->words_per_block() * quad + panels->scale_bytes() + (panels->zero_ ? 0 : 1);
  store.add_packer(panels->parameter_count() * per_block,
                   [panels, weights = std::move(weights)](Team& team, std::byte* memory) {
                     panels->pack(team, weights, memory);
                   });
  return panels;
}

BlockPanels::BlockPanels(const Kernels& kernels, const passes::BlockWeights& weights)
    : layout_(PanelLayout::of(kernels, 1, 1, weights.depth(), weights.columns())),
      bits_(weights.bits()),
      block_size_(weights.block_size),
      blocks_(weights.blocks()),
      scale_type_(scale_type_of(weights.scales.dtype())),
      zero_(weights.shared_zero()) {}

BlockPanel BlockPanels::panel(Index panel, Index first_block) const {
  const Index start = (panel * blocks_ + first_block) * layout_.panel_width;
  return {.words = words_ + start * words_per_block(),
          .scales = scales_ + start * scale_bytes(),
          .scale_type = scale_type_,
          .zeros = zero_ ? nullptr : zeros_ + start,
          .zero = zero_.value_or(0),
          .width = layout_.panel_width,
          .blocks = blocks_ - first_block,
          .block_size = block_size_};
}

void BlockPanels::pack(Team& team, const passes::BlockWeights& weights, std::byte* memory) {
  words_ = reinterpret_cast<std::int32_t*>(memory);
  scales_ = reinterpret_cast<std::byte*>(words_ + parameter_count() * words_per_block());
  zeros_ = reinterpret_cast<Byte*>(scales_ + parameter_count() * scale_bytes());
  team.run(layout_.panels(), [&](Index panel, int /*thread*/) {
    for (Index column = 0; column < layout_.panel_width; ++column) {
      pack_column(weights, panel * layout_.panel_width + column);
    }
  });
}

/// Columns past the end repeat the last, and rows past the end meet only zeros.
void BlockPanels::pack_column(const passes::BlockWeights& weights, Index column) {
  const Index width = layout_.panel_width;
  const Index source = std::min(column, layout_.columns - 1);
  const Index start = column / width * blocks_ * width;
  const Strides& strides = weights.scales.strides();
  const std::byte* scales = weights.scales.bytes() + source * strides[1] * scale_bytes();
  const passes::UnsignedReader zeros(zero_ ? weights.values : weights.zero_points);
  for (Index block = 0; block < blocks_; ++block) {
    const Index at = start + block * width + column % width;
    std::memcpy(scales_ + at * scale_bytes(), scales + block * strides[0] * scale_bytes(),
                scale_bytes());
    if (!zero_) {
      zeros_[at] = zeros.at(block, source);
    }
  }
  const passes::UnsignedReader values(weights.values);
  std::int32_t* word = words_ + start * words_per_block() + column % width;
  for (Index k = 0; k < blocks_ * block_size_; k += 32 / bits_, word += width) {
    const std::uint32_t run = values.word_at(k, source);
    *word = static_cast<std::int32_t>(
        bits_ == 8 ? run : spread_nibbles(run & 0xFFFF) | spread_nibbles(run >> 16) << 4);
  }
}

}  // namespace offramp::cpu
