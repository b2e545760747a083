#pragma once

#include "backends/cpu/ops/axis_split.hpp"
#include "ir/ops/reduce.hpp"

namespace offramp::cpu {

/// The operands of a reduction or scan, dense and in the same order.
struct ReductionViews {
  /// Keeps the input's layout if the axes lie together in it.
  ReductionViews(Planner& planner, const ir::Node& node, const std::vector<int>& axes);

  DType dtype;
  AxisSplit split;
  Location in;
  Location out;
};

/// Reduces any type that can be widened.
void plan_typed_reduce(Planner& planner, ir::ReduceKind kind, const ReductionViews& views);

/// For float32 along an axis whose positions a float holds exactly.
void plan_float_arg_reduce(Planner& planner, const ir::ArgReduce& op, const ReductionViews& views);
inline constexpr Index most_exact_positions = 1 << 24;
/// For sums of float32.
void plan_running_sums(Planner& planner, const ir::Cumulative& op, const ReductionViews& views);

}  // namespace offramp::cpu
