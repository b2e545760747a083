#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/ops/conv_transpose_narrow.hpp"
#include "ir/ops/conv.hpp"

namespace offramp::cpu {
namespace {

/// The weights are row-major [C, O / groups, kernel...]. There is a matrix for each tap of each
/// group.
Arrangement arrange_weights(const Kernels& kernels, const ir::ConvTranspose& conv,
                            const Shape& shape) {
  const Index taps = element_count(conv.window.kernel);
  const Index depth = shape[0] / conv.groups;
  return {PanelLayout::of(kernels, taps * conv.groups, 1, depth, shape[1]),
          {.depth = shape[1] * taps, .column = taps},
          all_offsets({taps, conv.groups}, {1, depth * shape[1] * taps})};
}

/// Multiplies every input pixel by every tap, then sums at each output pixel what reaches it.
class TransposedConv : TransposedOperands {
 public:
  TransposedConv(Planner& planner, const TransposedOperands& operands, Index groups)
      : TransposedOperands(operands),
        groups_(groups),
        spread_(planner.scratch_floats(
            checked_multiply(geometry.input_pixels(), geometry.taps() * channels))),
        lists_(planner.workspace((geometry.taps() + 1) * sizeof(float*))),
        tap_rows_(planner.workspace(geometry.taps() * sizeof(TapRow))) {
    for (Index x = 0; x < geometry.x.output; ++x) {
      for (Index tap = 0; tap < geometry.x.kernel; ++tap) {
        origins_.push_back(origin(geometry.x, x, tap));
      }
    }
  }

  void operator()(const Frame& frame) const {
    if (geometry.input_pixels() > 0) {
      spread(frame);
    }
    const Index line_cost = geometry.x.output * (channels + geometry.taps()) * 2;
    frame.for_ranges(geometry.output_lines(), line_cost, [&](Index begin, Index end, int thread) {
      for (Index line = begin; line < end; ++line) {
        collect(frame, line, thread);
      }
    });
  }

 private:
  struct TapRow {
    Index first_tap;
    Index line;
  };

  /// Writes [tap][input pixel][output channel].
  void spread(const Frame& frame) const {
    const PanelLayout& layout = weights.layout;
    const Index pixels = geometry.input_pixels();
    const GemmGrid grid(frame.target(), layout, layout.matrices, pixels, layout.depth);
    grid.for_each(frame.team(), [&](const GemmGrid::Task& task, int /*thread*/) {
      const Index tap = task.product / groups_;
      const Index group = task.product % groups_;
      const LeftRows rows{.data = frame.at(in.location) + task.row * in.stride,
                          .stride = in.stride,
                          .offset = group * layout.depth};
      float* block = frame.at(spread_) + (tap * pixels + task.row) * channels +
                     group * layout.columns + task.column;
      multiply(frame.target(), layout,
               {rows, task.rows, weights.matrix(frame, task.product), task.first_panel,
                task.end_panel, block, Finish{}, channels});
    });
  }

  /// Adds to `list` what one row of taps, over input line `line`, brings to output `x`.
  const float** list_terms(const float* spread, Index first_tap, Index line, Index x,
                           const float** list) const {
    for (Index tap = 0; tap < geometry.x.kernel; ++tap) {
      if (const Index at = origins_[x * geometry.x.kernel + tap]; at >= 0) {
        const Index pixel = line * geometry.x.input + at;
        *list++ = spread + ((first_tap + tap) * geometry.input_pixels() + pixel) * channels;
      }
    }
    return list;
  }

  /// The rows of taps that reach an output line, and from which input lines.
  std::span<const TapRow> list_tap_rows(Index line, TapRow* rows) const {
    std::size_t count = 0;
    for_each_tap_row(geometry, line, [&](Index tap, Index from) { rows[count++] = {tap, from}; });
    return {rows, count};
  }

  void collect(const Frame& frame, Index line, int thread) const {
    const WindowGeometry::Axis& x = geometry.x;
    const std::span<const TapRow> rows = list_tap_rows(line, frame.at<TapRow>(tap_rows_, thread));
    const auto** list = frame.at<const float*>(lists_, thread);
    const float* spread = frame.at(spread_);
    float* pixel = frame.at(out.location) + line * x.output * out.stride;
    list[0] = frame.at(bias);
    const float** const first_term = list[0] == nullptr ? list : list + 1;
    for (Index column = 0; column < x.output; ++column, pixel += out.stride) {
      const float** end = first_term;
      for (const TapRow& row : rows) {
        end = list_terms(spread, row.first_tap, row.line, column, end);
      }
      frame.kernels()
          .fold(FoldKind::Sum)
          .across_rows({.table = list, .count = end - list, .size = channels}, 1, pixel, {});
    }
  }

  Index groups_;
  Location spread_;
  Workspace lists_;
  Workspace tap_rows_;
  /// `origin` for each output position and tap of the innermost axis.
  std::vector<Index> origins_;
};

}  // namespace

PlanFunction lower_conv_transpose(Lowering& lowering) {
  const ir::ConvTranspose& conv = *lowering.op().as<ir::ConvTranspose>();
  lowering.require_float32();
  require_supported(conv.window);
  if (PlanFunction narrow = lower_narrow_conv_transpose(lowering)) {
    return narrow;
  }
  const auto arrange = [kernels = lowering.target().kernels, conv](const Shape& shape,
                                                                   const Strides& /*strides*/) {
    return arrange_weights(*kernels, conv, shape);
  };
  return [conv, weights = lowering.weights(1, {arrange, true, true})](Planner& planner,
                                                                      const ir::Node& node) {
    const TransposedOperands operands(planner, node, conv, weights.plan(planner, node.inputs[1]));
    planner.add("conv transpose",
                flushing_denormals(TransposedConv(planner, operands, conv.groups)));
  };
}

}  // namespace offramp::cpu
