#include <cmath>

#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/quantized/nibble_panels.hpp"

namespace offramp::cpu {
namespace {

/// Multiplying three limbs takes longer than multiplying floats, but needs no unpacking. On Zen 3
/// the two routes meet at about this many rows.
constexpr Index max_limb_rows = 4;
/// The rows of a panel that are unpacked at once, which stay in the first-level cache.
constexpr Index unpacked_depth = 256;
/// The largest number whose three balanced limbs are all bytes.
constexpr float largest_in_limbs = 127 * (1 + 256 + 65536);

/// Keeps 23 bits of the block's largest value, as a float does. If any is not finite, the scale is
/// NaN.
LimbRow::Block split_block(std::span<const float> values, Index block_size, std::int8_t* limbs) {
  std::fill_n(limbs, block_size * limbs_per_float, 0);
  float largest = 0;
  float poison = 0;
  for (const float value : values) {
    largest = std::max(largest, std::abs(value));
    poison += value * 0;
  }
  if (largest == 0 || std::isnan(poison)) {
    return {poison, 0};
  }
  const double steps_per_unit = double{largest_in_limbs} / largest;
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    auto rest = static_cast<std::int32_t>(std::lrint(values[i] * steps_per_unit));
    sum += rest;
    std::int8_t* limb =
        limbs + i / nibbles_per_word * nibbles_per_word * limbs_per_float + i % nibbles_per_word;
    for (int d = 0; d < limbs_per_float; ++d, rest = (rest + 128) >> 8) {
      limb[d * nibbles_per_word] = static_cast<std::int8_t>(rest);
    }
  }
  return {static_cast<float>(1 / steps_per_unit),
          static_cast<float>(static_cast<double>(sum) / steps_per_unit)};
}

class NibbleMatMulStep {
 public:
  NibbleMatMulStep(Planner& planner, const ir::Node& node, const NibblePanels& weights,
                   const Epilogue& epilogue, const AxisOrder& order)
      : weights_(&weights),
        rows_(element_count(planner.shape(node.output())) / layout().columns),
        in_(planner.matrix_input(node.inputs[0], order)),
        epilogue_(
            epilogue.plan(planner, ir::ValueId::None, std::span(node.inputs).subspan(1), order)),
        out_(planner.matrix_output(node.output(), order)),
        grid_(planner.target(), layout(), 1, rows_, layout().depth),
        blocks_at_once_(divide_up(unpacked_depth, weights.block_size())) {
    if (uses_limbs()) {
      limbs_ = planner.layout().scratch(rows_ * limbs_per_row());
      blocks_ = planner.layout().scratch(rows_ * weights.blocks() * sizeof(LimbRow::Block));
    }
    const Index depth = uses_limbs() ? 1 : blocks_at_once_ * weights.block_size();
    floats_ = planner.workspace(depth * layout().panel_width * sizeof(float));
  }

  bool uses_limbs() const { return rows_ <= max_limb_rows; }

  void operator()(const Frame& frame) const {
    if (uses_limbs()) {
      split_rows(frame);
    }
    grid_.for_each(frame.team(), [&](const GemmGrid::Task& task, int thread) {
      for (Index panel = task.first_panel; panel < task.end_panel; ++panel) {
        if (uses_limbs()) {
          multiply_limbs(frame, task, panel, frame.at(floats_, thread));
        } else {
          multiply_floats(frame, task, panel, frame.at(floats_, thread));
        }
      }
      epilogue_.apply_rest(frame, task.row, task.column, task.rows, task.columns,
                           out_at(frame, task.row, task.column), out_.stride);
    });
  }

 private:
  const PanelLayout& layout() const { return weights_->layout(); }
  Index limbs_per_row() const {
    return weights_->blocks() * weights_->block_size() * limbs_per_float;
  }
  float* out_at(const Frame& frame, Index row, Index column) const {
    return frame.at(out_.location) + row * out_.stride + column;
  }

  void split_rows(const Frame& frame) const {
    const Index size = weights_->block_size();
    auto* limbs = frame.at<std::int8_t>(limbs_);
    auto* block = frame.at<LimbRow::Block>(blocks_);
    for (Index row = 0; row < rows_; ++row) {
      const float* values = frame.at(in_.location) + row * in_.stride;
      for (Index k = 0; k < layout().depth; k += size, limbs += size * limbs_per_float) {
        *block++ =
            split_block({values + k, values + std::min(k + size, layout().depth)}, size, limbs);
      }
    }
  }

  void multiply_limbs(const Frame& frame, const GemmGrid::Task& task, Index panel,
                      float* sums) const {
    const Index column = panel * layout().panel_width;
    for (Index row = task.row; row < task.row + task.rows; ++row) {
      frame.target().integer_kernels->multiply_nibbles(
          {frame.at<std::int8_t>(limbs_) + row * limbs_per_row(),
           frame.at<LimbRow::Block>(blocks_) + row * weights_->blocks()},
          weights_->panel(panel), sums);
      const Finish finish = epilogue_.finish(frame).moved(row, column);
      float* out = out_at(frame, row, column);
      for (Index i = 0; i < layout().columns_in(panel); ++i) {
        const float sum = sums[i] + (finish.bias == nullptr ? 0 : finish.bias[i]) +
                          (finish.residual == nullptr ? 0 : finish.residual[i]);
        out[i] = std::min(std::max(sum, finish.low), finish.high);
      }
    }
  }

  void multiply_floats(const Frame& frame, const GemmGrid::Task& task, Index panel,
                       float* unpacked) const {
    const Index column = panel * layout().panel_width;
    PanelGemm product{
        .a = {.data = frame.at(in_.location) + task.row * in_.stride, .stride = in_.stride},
        .b = unpacked,
        .c = out_at(frame, task.row, column),
        .c_stride = out_.stride,
        .rows = task.rows,
        .columns = layout().columns_in(panel)};
    for (Index block = 0; block < weights_->blocks(); block += blocks_at_once_) {
      NibblePanel part = weights_->panel(panel, block);
      if (part.blocks <= blocks_at_once_) {
        product.finish = epilogue_.finish(frame).moved(task.row, column);
      }
      part.blocks = std::min(part.blocks, blocks_at_once_);
      frame.target().integer_kernels->unpack_nibbles(part, layout().width_of(panel), unpacked);
      product.a.offset = block * part.block_size;
      product.depth = std::min(part.blocks * part.block_size, layout().depth - product.a.offset);
      product.accumulate = block > 0;
      frame.kernels().multiply_panel(product);
    }
  }

  const NibblePanels* weights_;
  Index rows_;
  Matrix in_;
  PlannedEpilogue epilogue_;
  Matrix out_;
  GemmGrid grid_;
  Index blocks_at_once_;
  Location limbs_;
  Location blocks_;
  Workspace floats_;
};

}  // namespace

PlanFunction lower_nibble_matmul(std::shared_ptr<const NibblePanels> weights, Epilogue epilogue) {
  return [weights = std::move(weights), epilogue = std::move(epilogue)](Planner& planner,
                                                                        const ir::Node& node) {
    const AxisOrder order = row_major(static_cast<int>(planner.shape(node.output()).size()));
    NibbleMatMulStep step(planner, node, *weights, epilogue, order);
    const std::string_view name = step.uses_limbs() ? "matmul int4" : "matmul int4 unpacked";
    planner.add(name, flushing_denormals(std::move(step)));
  };
}

}  // namespace offramp::cpu
