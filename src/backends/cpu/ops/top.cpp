#include <algorithm>
#include "backends/cpu/ops/lowering.hpp"
#include "backends/cpu/ops/ordered_bits.hpp"
#include "ir/ops/search.hpp"

namespace offramp::cpu {
namespace {

/// The element's rank in the high half and its position in the low one: smaller is better.
using Candidate = std::uint64_t;

constexpr Index most_positions = Index{1} << 32;
/// Up to this many winners are kept in order all along.
constexpr Index few_winners = 16;

/// Leaves the best `count` at the front of `held`, in order. It has room for twice as many.
void select_best(const float* row, Index size, Index count, bool largest, Candidate* held) {
  const float sign = largest ? 1 : -1;
  const auto candidate = [&](Index i) {
    const std::uint32_t bits = ordered_bits(row[i]);
    return Candidate{largest ? ~bits : bits} << 32U | static_cast<Candidate>(i);
  };
  const auto value_of = [&](Candidate it) { return sign * row[static_cast<std::uint32_t>(it)]; };
  for (Index i = 0; i < count; ++i) {
    held[i] = candidate(i);
  }
  std::sort(held, held + count);
  Index filled = count;
  float bar = value_of(held[count - 1]);
  for (Index i = count; i < size; ++i) {
    if (sign * row[i] <= bar) {
      continue;
    }
    const Candidate next = candidate(i);
    if (count <= few_winners) {
      Index at = count;
      for (; at > 0 && next < held[at - 1]; --at) {
        held[at] = held[at - 1];
      }
      held[at] = next;
      bar = value_of(held[count - 1]);
    } else if (held[filled++] = next; filled == 2 * count) {
      std::nth_element(held, held + count - 1, held + filled);
      filled = count;
      bar = value_of(held[count - 1]);
    }
  }
  if (count > few_winners) {
    std::nth_element(held, held + count - 1, held + filled);
    std::sort(held, held + count);
  }
}

}  // namespace

PlanFunction lower_arg_top(Lowering& lowering) {
  lowering.require_float32();
  return [op = *lowering.op().as<ir::ArgTop>()](Planner& planner, const ir::Node& node) {
    const Shape shape = planner.shape(node.inputs[0]);
    const AxisOrder order = with_innermost(row_major(static_cast<int>(shape.size())), op.axis);
    const Index size = shape[op.axis];
    const Index count = planner.shape(node.output())[op.axis];
    if (size > most_positions) {
      fail<UnsupportedError>("at most {} elements can be searched, not {}", most_positions, size);
    }
    const Matrix in = planner.matrix_input(node.inputs[0], order);
    const Matrix out = planner.matrix_output(node.output(), order);
    const Workspace candidates = planner.workspace(2 * count * sizeof(Candidate));
    planner.add(
        "top k", [=, rows = element_count(shape) / size, largest = op.largest](const Frame& frame) {
          frame.for_ranges(rows, 2 * size + 32 * count, [&](Index begin, Index end, int thread) {
            auto* held = frame.at<Candidate>(candidates, thread);
            for (Index row = begin; row < end; ++row) {
              select_best(frame.at(in.location) + row * in.stride, size, count, largest, held);
              std::transform(held, held + count,
                             frame.at<std::int64_t>(out.location) + row * out.stride,
                             [](Candidate it) { return static_cast<std::uint32_t>(it); });
            }
          });
        });
  };
}

}  // namespace offramp::cpu
