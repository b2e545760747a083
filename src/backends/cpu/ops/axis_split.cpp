#include "backends/cpu/ops/axis_split.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/engine/copy.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// With `fixed_bytes` of zero, runs are `bytes` long.
template <Index fixed_bytes>
void take_runs(const std::byte* from, std::span<const Index> indices, Index bytes, std::byte* to) {
  for (const Index index : indices) {
    std::memcpy(to, from + index * bytes, fixed_bytes > 0 ? fixed_bytes : bytes);
    to += bytes;
  }
}

}  // namespace

AxisSplit AxisSplit::of(const Shape& shape, const AxisOrder& order, const std::vector<int>& axes) {
  AxisSplit split;
  const bool only_ones = std::ranges::all_of(axes, [&](int axis) { return shape[axis] == 1; });
  bool passed = false;
  for (const int axis : order) {
    if (contains(axes, axis)) {
      split.size *= shape[axis];
      passed |= shape[axis] != 1 || only_ones;
    } else {
      (passed ? split.inner : split.outer) *= shape[axis];
    }
  }
  return split;
}

AxisOrder gathering(const Shape& shape, AxisOrder order, const std::vector<int>& axes) {
  int stretches = 0;
  bool inside = false;
  for (const int axis : order) {
    if (shape[axis] != 1) {
      stretches += contains(axes, axis) && !inside ? 1 : 0;
      inside = contains(axes, axis);
    }
  }
  for (std::size_t i = 0; stretches > 1 && i < axes.size(); ++i) {
    order = with_innermost(std::move(order), axes[i]);
  }
  return order;
}

void take(const Frame& frame, const AxisSplit& from_split, Index element_bytes,
          const std::byte* from, std::span<const Index> indices, std::byte* to) {
  const Index bytes = from_split.inner * element_bytes;
  const Index count = std::ssize(indices);
  const auto copy = bytes == 4 ? take_runs<4> : bytes == 8 ? take_runs<8> : take_runs<0>;
  frame.for_ranges(from_split.outer * count, from_split.inner + 2,
                   [&](Index begin, Index end, int /*thread*/) {
                     while (begin < end) {
                       const Index length = std::min(count - begin % count, end - begin);
                       copy(from + begin / count * from_split.size * bytes,
                            indices.subspan(begin % count, length), bytes, to + begin * bytes);
                       begin += length;
                     }
                   });
}

void plan_axis_passes(Planner& planner, const ir::Node& node, const std::vector<int>& axes,
                      AxisPass pass) {
  const View given = planner.layout().input(node.inputs[0]);
  // A result that must end up row-major is transposed while it is still small.
  const bool transposes_first = planner.is_result(node.output()) &&
                                element_count(planner.shape(node.output())) >= 8 * given.size();
  const AxisOrder order = transposes_first ? row_major(given.rank()) : given.order();
  View from = planner.layout().input(node.inputs[0], order);
  const View result = planner.layout().output(node.output(), order);
  if (axes.empty()) {
    plan_copy(planner, from, result);
  }
  // A pass is slowest along the innermost axis, so that one meets as few elements as can be.
  AxisOrder passes(order.rbegin(), order.rend());
  std::erase_if(passes, [&](int axis) { return !contains(axes, axis); });
  const auto growing = std::ranges::stable_partition(
      passes, [&](int axis) { return result.shape[axis] < from.shape[axis]; });
  std::reverse(passes.begin(), growing.begin());
  for (const int axis : passes) {
    Shape shape = from.shape;
    shape[axis] = result.shape[axis];
    View to = axis == passes.back() ? result : planner.temporary(from.dtype, shape, order);
    pass(axis, AxisSplit::of(from.shape, order, {axis}), from, to);
    from = std::move(to);
  }
}

void plan_take(Planner& planner, std::string_view name, const AxisSplit& split, const View& from,
               std::vector<Index> indices, const View& to) {
  planner.add(name, [split, bytes = element_size(from.dtype), in = from.location,
                     indices = std::move(indices), out = to.location](const Frame& frame) {
    take(frame, split, bytes, frame.at<std::byte>(in), indices, frame.at<std::byte>(out));
  });
}

}  // namespace offramp::cpu
