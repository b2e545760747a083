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

}  // namespace offramp::cpu
