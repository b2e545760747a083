#include "backends/cpu/ops/reduce.hpp"

#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

/// The rows summed into one partial result. Rounding errors stay small, and the partial results are
/// the same for any number of threads.
constexpr Index rows_per_part = 256;
constexpr Index columns_per_task = 256;
/// Longer rows are shared out among the threads.
constexpr Index longest_row_part = 1 << 14;

FoldKind fold_for(ir::ReduceKind kind) {
  switch (kind) {
    case ir::ReduceKind::Product: return FoldKind::Product;
    case ir::ReduceKind::Max: return FoldKind::Max;
    case ir::ReduceKind::Min: return FoldKind::Min;
    default: return FoldKind::Sum;
  }
}

/// Folds each of `parts` stretches of each row into one result.
void fold_row_parts(const Frame& frame, FoldKind kind, const AxisSplit& split, Index parts,
                    float divisor, const float* in, float* out) {
  const auto fold = frame.kernels().fold(kind).along_row;
  const Index length = divide_up(split.size, parts);
  frame.for_ranges(split.outer * parts, length + max_lanes,
                   [&](Index begin, Index end, int /*thread*/) {
                     for (Index i = begin; i < end; ++i) {
                       const auto [row, part] = parts == 1 ? Division{i, 0} : divide(i, parts);
                       out[i] = fold(in + row * split.size + part * length,
                                     std::min(length, split.size - part * length)) /
                                divisor;
                     }
                   });
}

void plan_along_rows(Planner& planner, FoldKind kind, float divisor, const ReductionViews& views) {
  const AxisSplit split = views.split;
  const Index parts = divide_up(split.size, longest_row_part);
  const Location partial = parts > 1 ? planner.scratch_floats(split.outer * parts) : Location{};
  planner.add("reduce", [=](const Frame& frame) {
    if (parts > 1) {
      fold_row_parts(frame, kind, split, parts, 1, frame.at(views.in), frame.at(partial));
      fold_row_parts(frame, kind, {split.outer, parts}, 1, divisor, frame.at(partial),
                     frame.at(views.out));
    } else {
      fold_row_parts(frame, kind, split, 1, divisor, frame.at(views.in), frame.at(views.out));
    }
  });
}

/// Folds each of `parts` stretches of the middle axis into one row.
void fold_parts(const Frame& frame, FoldKind kind, const AxisSplit& split, Index parts, float scale,
                const float* in, float* out) {
  const Index strips = divide_up(split.inner, columns_per_task);
  const Index cost = split.size / parts * split.inner / strips;
  frame.for_ranges(split.outer * parts * strips, cost, [&](Index begin, Index end, int /*thread*/) {
    for (Index task = begin; task < end; ++task) {
      const Index row = task / strips;
      const Index column = task % strips * columns_per_task;
      const Index first = split.size * (row % parts) / parts;
      const RowSet rows{.data = in + (row / parts * split.size + first) * split.inner + column,
                        .stride = split.inner,
                        .count = split.size * (row % parts + 1) / parts - first,
                        .size = std::min(columns_per_task, split.inner - column)};
      frame.kernels().fold(kind).across_rows(rows, scale, out + row * split.inner + column, {});
    }
  });
}

void plan_across_rows(Planner& planner, FoldKind kind, float divisor, const ReductionViews& views) {
  const AxisSplit split = views.split;
  const Index parts = divide_up(split.size, rows_per_part);
  const Location partial =
      parts > 1 ? planner.scratch_floats(split.outer * parts * split.inner) : Location{};
  planner.add("reduce", [=](const Frame& frame) {
    if (parts > 1) {
      fold_parts(frame, kind, split, parts, 1, frame.at(views.in), frame.at(partial));
      fold_parts(frame, kind, {split.outer, parts, split.inner}, 1, 1 / divisor, frame.at(partial),
                 frame.at(views.out));
    } else {
      fold_parts(frame, kind, split, 1, 1 / divisor, frame.at(views.in), frame.at(views.out));
    }
  });
}

}  // namespace

ReductionViews::ReductionViews(Planner& planner, const ir::Node& node,
                               const std::vector<int>& axes) {
  const View view = planner.layout().input(node.inputs[0]);
  const AxisOrder order = gathering(view.shape, view.order(), axes);
  dtype = view.dtype;
  split = AxisSplit::of(view.shape, order, axes);
  in = planner.layout().input(node.inputs[0], order).location;
  out = planner.layout().output(node.output(), order).location;
}

PlanFunction lower_reduce(Lowering& lowering) {
  lowering.require_widenable();
  return [reduce = *lowering.op().as<ir::Reduce>()](Planner& planner, const ir::Node& node) {
    const ReductionViews views(planner, node, reduce.axes);
    if (views.dtype != DType::Float32) {
      plan_typed_reduce(planner, reduce.kind, views);
      return;
    }
    const auto divisor =
        static_cast<float>(reduce.kind == ir::ReduceKind::Mean ? views.split.size : 1);
    const auto plan = views.split.inner == 1 ? plan_along_rows : plan_across_rows;
    plan(planner, fold_for(reduce.kind), divisor, views);
  };
}

}  // namespace offramp::cpu
