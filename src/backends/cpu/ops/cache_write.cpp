#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/ops/heads.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "ir/ops/kv_cache.hpp"

namespace offramp::cpu {

PlanFunction lower_cache_write(Lowering& lowering) {
  const bool is_in_place = ir::writes_in_place(lowering.graph(), lowering.node());
  return [is_in_place](Planner& planner, const ir::Node& node) {
    const View rows = planner.layout().input(node.inputs[0]);
    const View starts = planner.layout().input(node.inputs[1]).broadcast_to({rows.shape[0]});
    const View old = planner.layout().input(node.inputs[ir::CacheWrite::cache_input]);
    const View cache = planner.layout().output(node.output(), row_major(4));
    if (!is_in_place) {
      plan_copy(planner, old, cache);
    }
    const Index last_start = cache.shape[2] - rows.shape[2];
    planner.add("cache write", [starts, last_start, shape = rows.shape, from = Heads::of(rows),
                                to = Heads::of(cache)](const Frame& frame) {
      frame.for_ranges(shape[0] * shape[1], shape[2] * shape[3], [&](Index begin, Index end, int) {
        for (Index i = begin; i < end; ++i) {
          const auto [sample, head] = divide(i, shape[1]);
          const Index start = std::clamp<Index>(
              frame.at<std::int64_t>(starts.location)[sample * starts.strides[0]], 0, last_start);
          copy_block(from.at<std::byte>(frame, sample, head), {from.row_stride, from.column_stride},
                     to.at<std::byte>(frame, sample, head, start), {to.row_stride, 1}, shape[2],
                     shape[3], to.element_bytes);
        }
      });
    });
  };
}

}  // namespace offramp::cpu
