#include "backends/cpu/engine/gemm_grid.hpp"

#include "backends/cpu/engine/formula.hpp"

namespace offramp::cpu {
namespace {

/// Multiplications below which a second thread costs more than it saves.
constexpr Index min_task_work = 1 << 16;
constexpr Index tiles_per_thread = 8;
constexpr Index columns_per_fetch = 192;
/// The room on the stack for a widened block of a panel, in floats.
constexpr Index widened_size = 8192;
/// With as much room for rows of A that are rounded to bfloat16, this leaves ten tiles of them.
constexpr Index max_paired_depth = 256;

/// A stretch of a panel's rows: whole segments, or part of one.
struct DepthBlock {
  Index segment;
  Index segments;
  Index k;
  Index depth;
};

bool has_halves(const PanelLayout& layout) {
  return !layout.in_pairs && (layout.dtype == DType::Float16 || layout.dtype == DType::BFloat16);
}

Index max_depth(const Processor& target, const PanelLayout& layout) {
  if (layout.in_pairs) {
    return max_paired_depth;
  }
  const Index room = has_halves(layout) ? widened_size : target.level2_floats() / 8;
  return std::max<Index>(divide(room, layout.panel_width).quotient, 64);
}

/// Cuts the rows of the panels evenly, so that a block of one stays in cache while A passes by.
class DepthBlocks {
 public:
  DepthBlocks(const Processor& target, const PanelLayout& layout, const Product& product)
      : first_segment_(product.skipped_before),
        segments_(layout.segments - product.skipped_after),
        depth_(layout.depth),
        depth_step_(layout.depth) {
    const Index limit = max_depth(target, layout);
    if (layout.rows() <= limit) {
      segment_step_ = segments_;
    } else if (depth_ <= limit) {
      segment_step_ = divide_up(segments_, divide_up(segments_, limit / depth_));
    } else {
      depth_step_ = round_up(divide_up(depth_, divide_up(depth_, limit)), max_lanes);
    }
  }

  DepthBlock first() const { return at(first_segment_, 0); }
  /// After the last comes one with no segments.
  DepthBlock after(const DepthBlock& block) const {
    return block.k + block.depth < depth_ ? at(block.segment, block.k + block.depth)
                                          : at(block.segment + block.segments, 0);
  }

 private:
  DepthBlock at(Index segment, Index k) const {
    return {segment, std::min(segment_step_, segments_ - segment), k,
            std::min(depth_step_, depth_ - k)};
  }

  Index first_segment_;
  Index segments_;
  Index depth_;
  Index segment_step_ = 1;
  Index depth_step_;
};

/// Weights that stay in the second-level cache can pass by a few rows that stay in the first.
/// Others are fetched once for as many rows as possible. On Zen 3, halving or doubling any of these
/// bounds, or `max_depth`, moved whole models by about 2% at most.
Index block_height(const Processor& target, const PanelLayout& layout, Index row_size) {
  const Index held = std::min(row_size, max_depth(target, layout)) + 1;
  return layout.matrix_size() <= target.level2_floats() / 2 && !has_halves(layout)
             ? std::clamp<Index>(target.level1_floats() / 2 / held, 24, 96)
             : std::clamp<Index>(target.level2_floats() / held, 48, 256);
}

/// In elements.
Index start_of(const PanelLayout& layout, Index panel, const DepthBlock& block) {
  return layout.panel_offset(panel) +
         layout.row_of(block.segment, block.k) * layout.width_of(panel);
}

Index upcoming_of(const PanelLayout& layout, const Product& product, Index panel,
                  const DepthBlock& block, const DepthBlock& next) {
  if (panel + 1 < product.end_panel) {
    return start_of(layout, panel + 1, block);
  }
  return next.segments > 0 ? start_of(layout, product.first_panel, next)
                           : layout.panel_offset(panel) + layout.rows() * layout.width_of(panel);
}

/// What to prefetch during panel `i` of `count`, which share the two ranges by their sizes.
std::span<const float> share_of(const Ahead& ahead, Index i, Index count) {
  const Index in = std::ssize(ahead.input);
  const Index all = in + std::ssize(ahead.output);
  const Index for_input = std::max<Index>(divide(count * in + all / 2, all).quotient, 1);
  const std::span<const float> range = i < for_input ? ahead.input : ahead.output;
  const Index size =
      divide(std::ssize(range), i < for_input ? for_input : count - for_input).quotient;
  return range.subspan((i < for_input ? i : i - for_input) * size, size);
}

/// `widened` is null for panels of floats.
void multiply_blocks(const Processor& target, const PanelLayout& layout, const Product& product,
                     float* widened) {
  const Index per_float = widened == nullptr ? 0 : 1;  // As a shift.
  const auto* matrix = static_cast<const float*>(product.matrix);
  const DepthBlocks blocks(target, layout, product);
  PanelGemm part{.a = product.a,
                 .c_stride = product.c_stride,
                 .rows = product.rows,
                 .accumulate = product.accumulates};
  for (DepthBlock block = blocks.first(); block.segments > 0; part.accumulate = true) {
    const DepthBlock next = blocks.after(block);
    if (product.a.table != nullptr) {
      part.a.table = product.a.table + block.segment * product.a.stride;
    }
    part.a.offset = product.a.offset + block.k;
    part.segments = block.segments;
    part.depth = block.depth;
    part.upcoming_size = (block.segments * block.depth * layout.panel_width) >> per_float;
    for (Index panel = product.first_panel; panel < product.end_panel; ++panel) {
      const Index column = (panel - product.first_panel) * layout.panel_width;
      part.b = matrix + (start_of(layout, panel, block) >> per_float);
      if (widened != nullptr) {
        widener_for(target.kernels->conversions, layout.dtype)(
            reinterpret_cast<const std::byte*>(part.b),
            block.segments * block.depth * layout.width_of(panel), widened);
        part.b = widened;
      }
      part.c = product.c + column;
      part.segment_stride = layout.row_of(1, 0) * layout.width_of(panel);
      part.columns = layout.columns_in(panel);
      part.finish = next.segments > 0 ? Finish{} : product.finish.moved(0, column);
      part.upcoming = matrix + (upcoming_of(layout, product, panel, block, next) >> per_float);
      if (!product.ahead.input.empty()) {
        const std::span<const float> share = share_of(product.ahead, panel - product.first_panel,
                                                      product.end_panel - product.first_panel);
        part.upcoming = share.data();
        part.upcoming_size = std::ssize(share);
      }
      target.kernels->multiply_panel(part);
    }
    block = next;
  }
}

/// A function of its own, so that other products do not take the stack that it needs.
[[gnu::noinline]] void multiply_halves(const Processor& target, const PanelLayout& layout,
                                       const Product& product) {
  alignas(64) float widened[widened_size];
  multiply_blocks(target, layout, product, widened);
}

/// Rounds a few rows of A at a time, with their segments end to end as those of B are.
[[gnu::noinline]] void multiply_pairs(const Processor& target, const PanelLayout& layout,
                                      const Product& product) {
  alignas(64) float rounded[widened_size];
  const auto* matrix = static_cast<const float*>(product.matrix);
  const DepthBlocks blocks(target, layout, product);
  const Index tile_rows = target.kernels->tile_rows;
  PanelGemm part{.a = {}, .c_stride = product.c_stride, .accumulate = product.accumulates};
  for (DepthBlock block = blocks.first(); block.segments > 0; part.accumulate = true) {
    const DepthBlock next = blocks.after(block);
    part.depth = block.segments * block.depth / 2;
    part.a = {.data = rounded, .stride = part.depth};
    const Index height = widened_size / part.depth / tile_rows * tile_rows;
    for (Index first = 0; first < product.rows; first += height) {
      part.rows = std::min(height, product.rows - first);
      for (Index i = 0; i < part.rows * block.segments; ++i) {
        const auto [row, segment] = divide(i, block.segments);
        target.bfloat16->round(product.a.start(block.segment + segment, first + row) + block.k,
                               block.depth,
                               reinterpret_cast<std::byte*>(rounded + i * block.depth / 2));
      }
      part.upcoming_size = first == 0 ? part.depth * layout.panel_width : 0;
      for (Index panel = product.first_panel; panel < product.end_panel; ++panel) {
        const Index column = (panel - product.first_panel) * layout.panel_width;
        part.b = matrix + start_of(layout, panel, block) / 2;
        part.c = product.c + first * product.c_stride + column;
        part.columns = layout.columns_in(panel);
        part.finish = next.segments > 0 ? Finish{} : product.finish.moved(first, column);
        part.upcoming = matrix + upcoming_of(layout, product, panel, block, next) / 2;
        target.bfloat16->multiply_panel(part);
      }
    }
    block = next;
  }
}

}  // namespace

Index reach_per_row(const Processor& target, const PanelLayout& layout) {
  // A tile prefetches a row of a panel for every fourth that it reads.
  return layout.matrix_size() / (4 * target.kernels->tile_rows);
}

void multiply(const Processor& target, const PanelLayout& layout, const Product& product) {
  if (layout.in_pairs) {
    multiply_pairs(target, layout, product);
  } else if (has_halves(layout)) {
    multiply_halves(target, layout, product);
  } else {
    multiply_blocks(target, layout, product, nullptr);
  }
}

bool has_typed_product(DType dtype) {
  return dtype == DType::Float64 || (is_integer(dtype) && bit_width(dtype) >= 32);
}

void multiply_typed(const Kernels& kernels, const PanelLayout& layout, Index first_panel,
                    Index end_panel, TypedPanelGemm product) {
  const auto kernel = layout.dtype == DType::Float64  ? kernels.multiply_doubles
                      : bit_width(layout.dtype) == 32 ? kernels.multiply_integers32
                                                      : kernels.multiply_integers64;
  const std::byte* matrix = product.b;
  product.segments = layout.segments;
  product.depth = layout.depth;
  for (Index panel = first_panel; panel < end_panel; ++panel) {
    product.b = matrix + layout.bytes(layout.panel_offset(panel));
    product.columns = layout.columns_in(panel);
    kernel(product);
    product.c += layout.bytes(product.columns);
    product.bias += product.bias == nullptr ? 0 : layout.bytes(product.columns);
  }
}

GemmGrid::GemmGrid(const Processor& target, const PanelLayout& layout, Index count, Index rows,
                   Index row_size, Index tile_rows, bool unpacks)
    : layout_(layout),
      count_(count),
      rows_(rows),
      tile_rows_(tile_rows),
      row_tiles_(divide_up(rows, tile_rows_)) {
  const Index weights = layout.matrix_size();
  row_blocks_ = divide_up(rows, block_height(target, layout, row_size));
  // Dividing the rows has every thread read all weights. Dividing the columns has it read the
  // others' rows of A, and leaves the results in the wrong caches for the next layer.
  by_columns_ = weights > rows * (row_size + layout.columns);

  const double work = static_cast<double>(count * std::max(rows, tile_rows_)) * weights;
  const auto wanted =
      static_cast<Index>(std::min<double>(work / min_task_work, target.threads * tiles_per_thread));
  max_tasks_ = wanted < 2 ? 1 : wanted * 4;
  const Index threads = target.threads;
  const Index strips = count * layout.panels();
  if (!by_columns_) {
    // Each block of rows unpacks narrow weights anew, so there the panels make most of the tasks.
    const Index across = unpacks || has_halves(layout) ? strips : count;
    row_blocks_ = std::max(row_blocks_, std::min(divide_up(wanted, across), row_tiles_ / 4));
  } else if (strips < 4 * threads && strips % threads != 0) {
    row_blocks_ = std::max(row_blocks_, std::min(threads, row_tiles_ / 2));
  }
  // A block of results is still in cache when its epilogue runs.
  const Index for_cache = divide_up(max_rows() * layout.columns, target.level2_floats() / 4);
  Index for_threads = divide_up(wanted, count * row_blocks_);
  if (max_rows() * row_size > target.level2_floats() / 2) {
    // Every block fetches A from afar again, so it needs enough columns to pay for that.
    for_threads =
        std::min(for_threads, round_up(divide_up(layout.columns, columns_per_fetch), threads));
  }
  panel_blocks_ = std::clamp<Index>(std::max(for_cache, for_threads), 1, layout.panels());
}

void GemmGrid::for_each(Team& team, FunctionRef<void(const Task&, int thread)> visit) const {
  const Index size = count_ * row_blocks_ * panel_blocks_;
  const Index tasks = std::min(size, max_tasks_);
  team.run(tasks, [&](Index i, int thread) {
    const Index end = start_of_part(size, tasks, i + 1);
    for (Index index = start_of_part(size, tasks, i); index < end; ++index) {
      visit(task(index), thread);
    }
  });
}

GemmGrid::Task GemmGrid::task(Index index) const {
  const auto [product, within] = divide(index, row_blocks_ * panel_blocks_);
  const auto [slow, fast] = divide(within, by_columns_ ? row_blocks_ : panel_blocks_);
  const Index down = by_columns_ ? fast : slow;
  const Index across = by_columns_ ? slow : fast;
  const Index row = start_of_part(row_tiles_, row_blocks_, down) * tile_rows_;
  const Index end_row =
      std::min(rows_, start_of_part(row_tiles_, row_blocks_, down + 1) * tile_rows_);
  const Index first_panel = start_of_part(layout_.panels(), panel_blocks_, across);
  const Index end_panel = start_of_part(layout_.panels(), panel_blocks_, across + 1);
  const Index column = first_panel * layout_.panel_width;
  return {.product = product,
          .row = row,
          .rows = end_row - row,
          .first_panel = first_panel,
          .end_panel = end_panel,
          .column = column,
          .columns = std::min(layout_.columns, end_panel * layout_.panel_width) - column};
}

}  // namespace offramp::cpu
