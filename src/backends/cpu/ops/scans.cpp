#include <cmath>
#include "backends/cpu/ops/reduce.hpp"
#include "support/checked.hpp"

namespace offramp::cpu {
namespace {

/// The columns that one task takes down all rows, and the elements of a row that are folded at
/// once.
constexpr Index scan_width = 256;

/// Calls `visit(offset of the first element, offset of the first result, columns)` for each strip.
template <class Visitor>
void for_each_strip(const Frame& frame, const AxisSplit& split, const Visitor& visit) {
  const Index strips = divide_up(split.inner, scan_width);
  frame.for_ranges(split.outer * strips, 2 * split.size * split.inner / strips,
                   [&](Index begin, Index end, int /*thread*/) {
                     for (Index i = begin; i < end; ++i) {
                       const auto [outer, strip] = divide(i, strips);
                       const Index column = strip * scan_width;
                       visit(outer * split.size * split.inner + column,
                             outer * split.inner + column,
                             std::min(scan_width, split.inner - column));
                     }
                   });
}

/// Finds the piece that holds the winner with vectors, and then searches that alone.
Index best_in_row(const Kernels& kernels, const ir::ArgReduce& op, const float* row, Index size) {
  const bool larger = op.kind == ir::ReduceKind::Max;
  const auto beats = [&](float a, float b) {
    return (larger ? a > b : a < b) || (std::isnan(a) && !std::isnan(b));
  };
  const auto fold = kernels.fold(larger ? FoldKind::Max : FoldKind::Min).along_row;
  float best = row[0];
  Index first = 0;
  for (Index start = 0; start < size; start += scan_width) {
    const float found = fold(row + start, std::min(scan_width, size - start));
    if (op.last ? !beats(best, found) : beats(found, best)) {
      best = found;
      first = start;
    }
  }
  Index at = op.last ? std::min(first + scan_width, size) - 1 : first;
  while (row[at] != best && !std::isnan(row[at])) {
    at += op.last ? -1 : 1;
  }
  return at;
}

/// A few rows at a time, so that they stay in cache from one vector of columns to the next.
void sum_strip(const Kernels& kernels, const RunningSums& all) {
  const Index rows_at_once = 2048 / all.columns;
  std::array<double, scan_width> totals;
  std::fill_n(totals.begin(), round_up(all.columns, max_lanes), 0);
  for (Index row = 0; row < all.rows; row += rows_at_once) {
    kernels.running_sums(
        {all.in + row * all.step, all.out + row * all.step, std::min(rows_at_once, all.rows - row),
         all.columns, all.step, all.exclusive},
        totals.data());
  }
}

}  // namespace

void plan_float_arg_reduce(Planner& planner, const ir::ArgReduce& op, const ReductionViews& views) {
  planner.add("arg reduce", [=](const Frame& frame) {
    const AxisSplit& split = views.split;
    const float* in = frame.at(views.in);
    auto* out = frame.at<std::int64_t>(views.out);
    for_each_strip(frame, split, [&](Index first, Index result, Index columns) {
      if (split.inner == 1) {
        out[result] = best_in_row(frame.kernels(), op, in + first, split.size);
        return;
      }
      std::array<float, scan_width> best;
      std::array<float, scan_width> positions;
      const Index start = op.last ? split.size - 1 : 0;
      frame.kernels().best_rows(
          {in + first + start * split.inner, op.last ? -split.inner : split.inner, nullptr,
           split.size, columns},
          op.kind == ir::ReduceKind::Max ? 1 : -1, best.data(), positions.data());
      for (Index i = 0; i < columns; ++i) {
        out[result + i] = std::abs(start - static_cast<Index>(positions[i]));
      }
    });
  });
}

void plan_running_sums(Planner& planner, const ir::Cumulative& op, const ReductionViews& views) {
  planner.add("cumulative", [=](const Frame& frame) {
    const AxisSplit& split = views.split;
    const float* in = frame.at(views.in);
    float* out = frame.at(views.out);
    for_each_strip(frame, split, [&](Index first, Index /*result*/, Index columns) {
      const Index start = first + (op.reverse ? (split.size - 1) * split.inner : 0);
      sum_strip(frame.kernels(), {in + start, out + start, split.size, columns,
                                  op.reverse ? -split.inner : split.inner, op.exclusive});
    });
  });
}

}  // namespace offramp::cpu
