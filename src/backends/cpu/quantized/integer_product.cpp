#include "backends/cpu/quantized/integer_product.hpp"

#include <numeric>

#include "backends/cpu/ops/pixel_table.hpp"

namespace offramp::cpu {
namespace {

/// A block of sums stays in the first-level cache, and gives whole cache lines of bytes.
constexpr Index block_size = 3072;
constexpr Index block_columns = 64;
/// Tasks get multiples of this many columns, as rescaling fewer is slower.
constexpr Index least_columns = 32;

GemmGrid make_grid(const Processor& target, PanelLayout layout, Index bundle, Index rows) {
  layout.depth *= bundle;
  layout.panel_width = std::max(layout.panel_width, least_columns);
  return {target, layout,       divide_up(layout.matrices, bundle),
          rows,   layout.depth, target.integer_kernels->tile_rows};
}

}  // namespace

IntegerProductStep::IntegerProductStep(Planner& planner, const ByteRows& in, PlannedBytes weights,
                                       IntegerOutput out)
    : in_(in),
      weights_(std::move(weights)),
      out_(std::move(out)),
      bundle_(std::clamp<Index>(2 * block_columns / weights_.layout.columns, 1,
                                weights_.layout.matrices)),
      grid_(make_grid(planner.target(), weights_.layout, bundle_, in.rows)),
      sums_(planner.workspace(block_size * sizeof(std::int32_t))),
      row_sums_(planner.workspace(grid_.max_rows() * sizeof(std::int32_t))) {
  if (in_.window) {
    tables_ =
        planner.workspace(checked_multiply(in_.window->taps(), grid_.max_rows() * sizeof(Byte*)));
    padding_ = planner.layout().scratch(in_.channels + weights_.depth);
  }
}

void IntegerProductStep::operator()(const Frame& frame) const {
  const Encoding encoding = in_.encoding.read(frame);
  const SumWriter out = out_.writer(frame);
  const PackedBytes weights = weights_.find(frame);
  const Index group_stride = in_.is_batch ? in_.rows * in_.matrix.stride : weights_.depth;
  if (in_.window) {
    std::fill_n(frame.at<Byte>(padding_), in_.channels + weights_.depth, encoding.unsigned_zero());
  }
  grid_.for_each(frame.team(), [&](GemmGrid::Task task, int thread) {
    RowsOf<Byte> rows = find_rows(frame, task, thread);
    const Index first = task.product * bundle_;
    const Index end = std::min(first + bundle_, weights_.layout.matrices);
    for (task.product = first; task.product < end; ++task.product) {
      rows.offset = task.product * group_stride;
      compute(out, weights, encoding, task, rows, thread);
    }
  });
}

RowsOf<Byte> IntegerProductStep::find_rows(const Frame& frame, const GemmGrid::Task& task,
                                           int thread) const {
  const Byte* in = frame.at<Byte>(in_.matrix.location);
  if (!in_.window) {
    return {.data = in + task.row * in_.matrix.stride, .stride = in_.matrix.stride};
  }
  const auto** table = frame.at<const Byte*>(tables_, thread);
  PixelTable<Byte>{&*in_.window, in, in_.matrix.stride, frame.at<Byte>(padding_)}.fill(
      task.row, task.rows, table);
  return {.table = table, .stride = task.rows};
}

void IntegerProductStep::compute(const SumWriter& out, const PackedBytes& weights,
                                 const Encoding& encoding, const GemmGrid::Task& task,
                                 const RowsOf<Byte>& rows, int thread) const {
  const Frame& frame = *out.frame;
  const PanelLayout& layout = weights_.layout;
  auto* const sums = frame.at<std::int32_t>(sums_, thread);
  auto* const row_sums = frame.at<std::int32_t>(row_sums_, thread);
  if (weights.zeros != nullptr) {
    sum_rows(rows, task.rows, encoding.unsigned_zero(), row_sums);
  }
  const std::int32_t offset =
      frame.target().integer_kernels->input_shift - encoding.unsigned_zero();
  const Index end = task.column + task.columns;
  const Index out_row = task.row + (in_.is_batch ? task.product * in_.rows : 0);
  for (Index first = task.column; first < end; first += block_columns) {
    const Index columns = std::min(block_columns, end - first);
    const Index column = task.product * layout.columns + first;
    const Index out_column = in_.is_batch ? first : column;
    const Index stride = columns > least_columns ? block_columns : least_columns;
    const Index block_rows = divide(block_size, stride).quotient;
    for (Index row = 0; row < task.rows; row += block_rows) {
      const Block block{task.product, first, columns, std::min(block_rows, task.rows - row),
                        stride};
      out.prefetch(out_row + row, out_column, block.rows);
      multiply(frame, weights, block, rows.from_row(row), sums);
      Rescaling rescaling{
          .sums = sums,
          .sums_stride = stride,
          .rows = block.rows,
          .columns = columns,
          .correction = {offset, weights.column_sums + column},
          .input_scale = encoding.scale,
          .weight_scales = weights.scales == nullptr ? nullptr : weights.scales + column};
      if (weights.zeros != nullptr) {
        rescaling.correction.row_sums = row_sums + row;
        rescaling.correction.weight_zeros = weights.zeros + column;
      }
      out.write(rescaling, reinterpret_cast<float*>(sums), out_row + row, out_column);
    }
  }
}

void IntegerProductStep::multiply(const Frame& frame, const PackedBytes& weights,
                                  const Block& block, const RowsOf<Byte>& rows,
                                  std::int32_t* sums) const {
  const IntegerKernels& kernels = *frame.target().integer_kernels;
  const PanelLayout& layout = weights_.layout;
  BytePanelGemm product{.a = rows,
                        .sums = sums,
                        .sums_stride = block.stride,
                        .rows = block.rows,
                        .segments = layout.segments,
                        .depth = weights_.depth};
  Index panel = divide(block.column, layout.panel_width).quotient;
  const PanelRoute* route =
      weights.routes + (block.group * layout.panels() + panel) * weights.route_stride;
  for (; product.sums < sums + block.columns; ++panel, route += weights.route_stride) {
    product.b = weights.panels + block.group * layout.matrix_size() + layout.panel_offset(panel);
    product.columns = layout.width_of(panel);
    product.upcoming_size = layout.rows() * product.columns;
    product.upcoming = product.b + product.upcoming_size;
    product.extras = route->extras;
    product.extra_weights = route->extra_weights.data();
    kernels.multiply_panel[static_cast<int>(route->sums)](product);
    product.sums += product.columns;
  }
}

/// Of the bytes less their zero point.
void IntegerProductStep::sum_rows(const RowsOf<Byte>& rows, Index count, int zero,
                                  std::int32_t* sums) const {
  const Index segments = weights_.layout.segments;
  const Index depth = weights_.depth;
  for (Index row = 0; row < count; ++row) {
    auto sum = static_cast<std::int32_t>(-zero * segments * depth);
    for (Index segment = 0; segment < segments; ++segment) {
      const Byte* bytes = rows.start(segment, row);
      Index k = 0;
      // A fixed count, which compilers turn into one vector instruction.
      for (; k + max_lanes <= depth; k += max_lanes) {
        sum = std::accumulate(bytes + k, bytes + k + max_lanes, sum);
      }
      sum = std::accumulate(bytes + k, bytes + depth, sum);
    }
    sums[row] = sum;
  }
}

}  // namespace offramp::cpu
