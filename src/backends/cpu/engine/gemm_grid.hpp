#pragma once

#include <span>

#include "backends/cpu/engine/panels.hpp"
#include "platform/thread_pool.hpp"

namespace offramp::cpu {

/// Memory that the caller will read, and write, after a product.
struct Ahead {
  std::span<const float> input;
  std::span<const float> output = {};
};

/// How many floats a product can fetch ahead for each of its rows.
Index reach_per_row(const Processor& target, const PanelLayout& layout);

/// Some rows of A times some panels of one packed matrix.
struct Product {
  LeftRows a;
  Index rows = 0;
  const void* matrix = nullptr;
  Index first_panel = 0;
  Index end_panel = 0;
  /// These two belong to the first column of `first_panel`.
  float* c = nullptr;
  Finish finish = {};
  Index c_stride = 0;
  /// Segments at either end that are left out. At least one remains.
  Index skipped_before = 0;
  Index skipped_after = 0;
  /// Whether to add what C already holds.
  bool accumulates = false;
  /// If it has an input, it is prefetched in place of the weights, which should be in cache.
  Ahead ahead = {};
};

/// Runs on the calling thread. Each panel is prefetched while the one before it is used.
/// Panels of 16-bit floats are widened a cache-sized piece at a time; for pairs, A is rounded.
void multiply(const Processor& target, const PanelLayout& layout, const Product& product);

/// Whether `multiply_typed` takes this type.
bool has_typed_product(DType dtype);
/// The same for a layout from `for_type`. `product.b` is the matrix, and its bias and result
/// belong to the first column of `first_panel`.
void multiply_typed(const Kernels& kernels, const PanelLayout& layout, Index first_panel,
                    Index end_panel, TypedPanelGemm product);

/// Cuts `count` products of equal size into tasks that suit the caches and the threads.
class GemmGrid {
 public:
  struct Task {
    Index product;
    Index row;
    Index rows;
    Index first_panel;
    Index end_panel;
    Index column;
    Index columns;
  };

  /// `row_size` is the memory that one more row of A brings in, in floats. `unpacks` says that
  /// each task first turns its weights into floats, as it does anyway with those of 16 bits.
  GemmGrid(const Processor& target, const PanelLayout& layout, Index count, Index rows,
           Index row_size, Index tile_rows, bool unpacks = false);
  GemmGrid(const Processor& target, const PanelLayout& layout, Index count, Index rows,
           Index row_size)
      : GemmGrid(target, layout, count, rows, row_size, target.kernels->tile_rows) {}

  Index max_rows() const { return divide_up(row_tiles_, row_blocks_) * tile_rows_; }
  void for_each(Team& team, FunctionRef<void(const Task&, int thread)> visit) const;

 private:
  Task task(Index index) const;

  PanelLayout layout_;
  Index count_;
  Index rows_;
  Index tile_rows_;
  Index row_tiles_;
  Index row_blocks_ = 1;
  Index panel_blocks_ = 1;
  /// Whether threads divide the columns between them, rather than the rows.
  bool by_columns_ = false;
  /// Blocks beyond this many are handed out in groups.
  Index max_tasks_ = 1;
};

}  // namespace offramp::cpu
