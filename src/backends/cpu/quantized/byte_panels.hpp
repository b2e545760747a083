#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/engine/weights.hpp"
#include "backends/cpu/quantized/narrow_sums.hpp"
#include "passes/quantized/group.hpp"

namespace offramp::cpu {

/// How a tensor of 8-bit weights makes matrices, and how they lie once packed as signed bytes for
/// `BytePanelGemm`.
struct ByteArrangement {
  /// Its depth counts quads.
  PanelLayout layout;
  /// Of a segment, in bytes.
  Index depth = 0;
  Index matrix_stride = 0;
  Index column_stride = 1;
  /// Where a column's elements lie, segment after segment.
  std::vector<Index> offsets = {};

  Index all_columns() const { return layout.matrices * layout.columns; }
  Index all_panels() const { return layout.matrices * layout.panels(); }
  Index panel_offset(Index matrix, Index panel) const {
    return matrix * layout.matrix_size() + layout.panel_offset(panel);
  }
};

/// Packed weights, as a run finds them.
struct PackedBytes {
  const std::int32_t* panels;
  /// One for each panel of each matrix, or with a stride of 0 one for all.
  const PanelRoute* routes;
  Index route_stride;
  // These have an element for each column of all matrices, and then a vector of padding.
  const std::int32_t* column_sums;
  /// What is left of the zero points; null if they could all be subtracted from the weights.
  const std::int32_t* zeros;
  /// Null for weights that give bare sums.
  const float* scales = nullptr;
};

/// The weights of an integer product at one shape.
struct PlannedBytes {
  PanelLayout layout;
  Index depth;
  std::function<PackedBytes(const Frame&)> find;
};

/// Adds a step that packs weights which a run computes. They are row-major. `zero` may be absent.
PlannedBytes plan_computed_bytes(Planner& planner, ir::ValueId weights, ir::ValueId zero,
                                 ByteArrangement arrangement);

/// Constant weights, which are packed once.
class BytePanels {
 public:
  /// The result can be used once the store is packed.
  static std::shared_ptr<const BytePanels> add(WeightStore& store, const IntegerKernels& kernels,
                                               passes::QuantizedWeights weights,
                                               ByteArrangement arrangement);

  BytePanels(const IntegerKernels& kernels, passes::QuantizedWeights weights,
             ByteArrangement arrangement);

  /// The result refers to this object.
  PlannedBytes plan() const;

 private:
  void pack(Team& team, std::byte* memory);
  void pack_panel(Index matrix, Index panel);
  int choose_center(Index matrix, Index column) const;

  passes::QuantizedWeights weights_;
  ByteArrangement arrangement_;
  std::int32_t* packed_ = nullptr;
  bool has_narrow_sums_;
  std::vector<PanelRoute> routes_;
  std::vector<std::int32_t> column_sums_;
  std::vector<std::int32_t> zeros_;
  bool has_zeros_ = false;
};

}  // namespace offramp::cpu
