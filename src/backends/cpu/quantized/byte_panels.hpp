#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/engine/weights.hpp"
#include "backends/cpu/quantized/narrow_sums.hpp"
#include "passes/quantized/group.hpp"

namespace offramp::cpu {

/// Constant 8-bit weights, packed as signed bytes for `BytePanelGemm`.
class BytePanels {
 public:
  /// How the tensor's elements make matrices. The columns of all groups follow each other.
  struct Source {
    Index groups = 1;
    Index segments = 1;
    Index column_stride = 1;
    /// Where a column's elements lie, segment after segment.
    std::vector<Index> offsets = {};
  };

  /// The result can be used once the store is packed.
  static std::shared_ptr<const BytePanels> add(WeightStore& store, const IntegerKernels& kernels,
                                               passes::QuantizedWeights weights, Source source);

  BytePanels(const IntegerKernels& kernels, passes::QuantizedWeights weights, Source source);

  /// Its depth counts quads.
  const PanelLayout& layout() const { return layout_; }
  /// Of a segment, in bytes.
  Index depth() const { return depth_; }
  const std::int32_t* panel(Index group, Index panel) const {
    return packed_ + group * layout_.matrix_size() + layout_.panel_offset(panel);
  }
  const PanelRoute& route(Index group, Index panel) const {
    return routes_[group * layout_.panels() + panel];
  }

  // These have an element for each column of all groups, and then a vector of padding.
  const float* scales() const { return weights_.scales.data(); }
  const std::int32_t* column_sums() const { return column_sums_.data(); }
  /// What is left of the zero points; null if they could all be subtracted from the weights.
  const std::int32_t* zeros() const { return has_zeros_ ? zeros_.data() : nullptr; }

 private:
  void pack(Team& team, std::byte* memory);
  void pack_panel(Index group, Index panel);
  int choose_center(Index column) const;

  passes::QuantizedWeights weights_;
  Source source_;
  Index depth_;
  PanelLayout layout_;
  std::int32_t* packed_ = nullptr;
  bool has_narrow_sums_;
  std::vector<PanelRoute> routes_;
  std::vector<std::int32_t> column_sums_;
  std::vector<std::int32_t> zeros_;
  bool has_zeros_ = false;
};

}  // namespace offramp::cpu
