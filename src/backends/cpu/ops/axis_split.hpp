#pragma once

#include <vector>

#include "backends/cpu/engine/planner.hpp"

namespace offramp::cpu {

/// A dense tensor seen as [outer, size, inner] in memory, with some of its axes in the middle.
struct AxisSplit {
  Index outer = 1;
  Index size = 1;
  Index inner = 1;

  /// The axes are neighbours in `order`, or have only axes of size 1 between them.
  static AxisSplit of(const Shape& shape, const AxisOrder& order, const std::vector<int>& axes);
};

/// `order` if it keeps `axes` together, and otherwise `order` with them innermost.
AxisOrder gathering(const Shape& shape, AxisOrder order, const std::vector<int>& axes);

/// `to[outer][i][inner] = from[outer][indices[i]][inner]`, for indices that are in range.
void take(const Frame& frame, const AxisSplit& from_split, Index element_bytes,
          const std::byte* from, std::span<const Index> indices, std::byte* to);

using AxisPass = FunctionRef<void(int axis, const AxisSplit&, const View& from, const View& to)>;

/// Resamples a node's input one axis at a time, keeping its layout. `pass` plans
/// the step that gives one of `axes` its output size.
void plan_axis_passes(Planner& planner, const ir::Node& node, const std::vector<int>& axes,
                      AxisPass pass);

void plan_take(Planner& planner, std::string_view name, const AxisSplit& split, const View& from,
               std::vector<Index> indices, const View& to);

}  // namespace offramp::cpu
