#include <numeric>

#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/quantized/block_panels.hpp"

namespace offramp::cpu {
namespace {

/// Multiplying three limbs takes longer than multiplying floats, but needs no unpacking. On Zen 3
/// the two routes meet at about this many rows.
constexpr Index max_limb_rows = 4;
/// The rows of a panel that are unpacked at once, which stay in the first-level cache.
constexpr Index unpacked_depth = 256;

/// How many bytes stand for each value of the left operand; none if it stays in floats.
int limbs_for(Index rows, bool allows_int8) {
  return allows_int8 ? 1 : rows <= max_limb_rows ? limbs_per_float : 0;
}

class BlockMatMulStep {
 public:
  BlockMatMulStep(Planner& planner, const ir::Node& node, const BlockPanels& weights,
                  bool allows_int8, const Epilogue& epilogue, const AxisOrder& order)
      : weights_(&weights),
        kernels_(&planner.target().integer_kernels->blocks[weights.bits() / 8]),
        rows_(element_count(planner.shape(node.output())) / layout().columns),
        in_(planner.matrix_input(node.inputs[0], order)),
        epilogue_(
            epilogue.plan(planner, ir::ValueId::None, std::span(node.inputs).subspan(1), order)),
        out_(planner.matrix_output(node.output(), order)),
        grid_(planner.target(), layout(), 1, rows_, layout().depth / (allows_int8 ? 2 : 1),
              allows_int8 ? block_tile_rows : planner.target().kernels->tile_rows, !allows_int8),
        blocks_at_once_(divide_up(unpacked_depth, weights.block_size())) {
    rounded_.limbs = limbs_for(rows_, allows_int8);
    rounded_.depth = weights.blocks() * weights.block_size();
    rounded_.run_size = std::gcd(weights.block_size(), max_run_size);
    rounded_.run_count = rounded_.depth / rounded_.run_size;
    if (const Index rows = rows_ * rounded_.limbs; rows > 0) {
      bytes_ = planner.layout().scratch(rows * rounded_.depth);
      runs_ = planner.layout().scratch(rows * rounded_.run_count * sizeof(RoundedRows::Run));
    } else {
      floats_ = planner.workspace(blocks_at_once_ * weights.block_size() * layout().panel_width *
                                  sizeof(float));
    }
  }

  std::string_view name() const {
    constexpr std::array<std::array<std::string_view, 3>, 2> names = {
        {{"matmul int4 unpacked", "matmul int4 by int8", "matmul int4"},
         {"matmul int8 blocks unpacked", "matmul int8 blocks by int8", "matmul int8 blocks"}}};
    return names[weights_->bits() / 8][std::min(rounded_.limbs, 2)];
  }

  void operator()(const Frame& frame) const {
    RoundedRows rounded = rounded_;
    if (rounded.limbs > 0) {
      rounded.bytes = frame.at<Byte>(bytes_);
      rounded.runs = frame.at<RoundedRows::Run>(runs_);
      round_rows(frame, rounded);
    }
    const Finish finish = epilogue_.finish(frame);
    float* const out = frame.at(out_.location);
    grid_.for_each(frame.team(), [&](const GemmGrid::Task& task, int thread) {
      for (Index panel = task.first_panel; panel < task.end_panel; ++panel) {
        const Index column = panel * layout().panel_width;
        const BlockPanelGemm product{.a = rounded.from_row(task.row),
                                     .b = weights_->panel(panel),
                                     .c = out + task.row * out_.stride + column,
                                     .c_stride = out_.stride,
                                     .rows = task.rows,
                                     .columns = layout().columns_in(panel),
                                     .finish = finish.moved(task.row, column)};
        if (rounded.limbs > 0) {
          kernels_->multiply(product);
        } else {
          multiply_floats(frame, product, task.row, panel, frame.at(floats_, thread));
        }
      }
      epilogue_.apply_rest(frame, task.row, task.column, task.rows, task.columns,
                           out + task.row * out_.stride + task.column, out_.stride);
    });
  }

 private:
  const PanelLayout& layout() const { return weights_->layout(); }

  void round_rows(const Frame& frame, const RoundedRows& rounded) const {
    const float* values = frame.at(in_.location);
    frame.for_ranges(rows_, 2 * rounded.depth * rounded.limbs, [&](Index begin, Index end, int) {
      for (Index row = begin; row < end; ++row) {
        frame.target().integer_kernels->round_row(values + row * in_.stride, layout().depth,
                                                  weights_->block_size(), rounded.from_row(row));
      }
    });
  }

  void multiply_floats(const Frame& frame, const BlockPanelGemm& whole, Index row, Index panel,
                       float* unpacked) const {
    PanelGemm product{
        .a = {.data = frame.at(in_.location) + row * in_.stride, .stride = in_.stride},
        .b = unpacked,
        .c = whole.c,
        .c_stride = whole.c_stride,
        .rows = whole.rows,
        .columns = whole.columns};
    for (Index block = 0; block < weights_->blocks(); block += blocks_at_once_) {
      BlockPanel part = weights_->panel(panel, block);
      if (part.blocks <= blocks_at_once_) {
        product.finish = whole.finish;
      }
      part.blocks = std::min(part.blocks, blocks_at_once_);
      kernels_->unpack(part, layout().width_of(panel), unpacked);
      product.a.offset = block * part.block_size;
      product.depth = std::min(part.blocks * part.block_size, layout().depth - product.a.offset);
      product.accumulate = block > 0;
      frame.kernels().multiply_panel(product);
    }
  }

  const BlockPanels* weights_;
  const BlockKernels* kernels_;
  Index rows_;
  Matrix in_;
  PlannedEpilogue epilogue_;
  Matrix out_;
  GemmGrid grid_;
  Index blocks_at_once_;
  /// Without its pointers.
  RoundedRows rounded_;
  Location bytes_;
  Location runs_;
  Workspace floats_;
};

}  // namespace

PlanFunction lower_block_matmul(std::shared_ptr<const BlockPanels> weights, bool allows_int8,
                                Epilogue epilogue) {
  return [weights = std::move(weights), allows_int8, epilogue = std::move(epilogue)](
             Planner& planner, const ir::Node& node) {
    const AxisOrder order = row_major(static_cast<int>(planner.shape(node.output()).size()));
    BlockMatMulStep step(planner, node, *weights, allows_int8, epilogue, order);
    const std::string_view name = step.name();
    planner.add(name, flushing_denormals(std::move(step)));
  };
}

}  // namespace offramp::cpu
