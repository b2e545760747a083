#pragma once

#include <memory>

#include "backends/cpu/kernels/integer_kernels.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "passes/quantized/block_weights.hpp"

namespace offramp::cpu {

/// Block weights packed as `BlockPanel`s, each as wide as a panel of floats.
class BlockPanels {
 public:
  /// The result can be used once the store is packed.
  static std::shared_ptr<const BlockPanels> add(WeightStore& store, const Kernels& kernels,
                                                passes::BlockWeights weights);

  BlockPanels(const Kernels& kernels, const passes::BlockWeights& weights);

  /// Of the same matrix in floats.
  const PanelLayout& layout() const { return layout_; }
  int bits() const { return bits_; }
  Index blocks() const { return blocks_; }
  Index block_size() const { return block_size_; }
  /// From `first_block` to the end.
  BlockPanel panel(Index panel, Index first_block = 0) const;

 private:
  Index parameter_count() const { return layout_.panels() * blocks_ * layout_.panel_width; }
  Index words_per_block() const { return block_size_ * bits_ / 32; }
  Index scale_bytes() const { return scale_type_ == ScaleType::Float32 ? 4 : 2; }
  void pack(Team& team, const passes::BlockWeights& weights, std::byte* memory);
  void pack_column(const passes::BlockWeights& weights, Index column);

  PanelLayout layout_;
  int bits_;
  Index block_size_;
  Index blocks_;
  ScaleType scale_type_;
  /// The zero point of all blocks, if they share one.
  std::optional<int> zero_;
  std::int32_t* words_ = nullptr;
  std::byte* scales_ = nullptr;
  Byte* zeros_ = nullptr;
};

/// A MatMul by such weights. The node's inputs are the data and the epilogue's operands.
PlanFunction lower_block_matmul(std::shared_ptr<const BlockPanels> weights, bool allows_int8,
                                Epilogue epilogue);

}  // namespace offramp::cpu
