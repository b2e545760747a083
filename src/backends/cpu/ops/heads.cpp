#include "backends/cpu/ops/heads.hpp"

#include <cstring>

#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// Replaces the scores that are not kept. Real masks come in long runs.
void fill_hidden(float* scores, const bool* keep, Index size, float fill) {
  const auto next = [&](Index from, bool wanted) {
    const void* found = std::memchr(keep + from, wanted ? 1 : 0, size - from);
    return found == nullptr ? size : static_cast<const bool*>(found) - keep;
  };
  for (Index begin = next(0, false); begin < size;) {
    const Index end = next(begin, true);
    std::fill(scores + begin, scores + end, fill);
    begin = next(end, false);
  }
}

}  // namespace

Heads Heads::of(const View& view) {
  return {view.location,   view.strides[0], view.strides[1],
          view.strides[2], view.strides[3], element_size(view.dtype)};
}

View with_adjacent_columns(Planner& planner, ir::ValueId value) {
  View view = planner.layout().input(value);
  return view.strides.back() == 1 ? view : planner.layout().input(value, row_major(view.rank()));
}

void scale_rows(const Kernels& kernels, const RowSet& rows, double factor, float* out,
                Index out_stride) {
  std::array<float, max_lanes> factors;
  factors.fill(static_cast<float>(factor));
  kernels.map(MapKind::Mul)({{{{rows.data, rows.stride}, {factors.data(), 0, 0}}},
                             out,
                             out_stride,
                             rows.count,
                             rows.size});
}

AttentionMasks::AttentionMasks(Planner& planner, const ir::Node& node, const Shape& scores,
                               double fill)
    : fill_(static_cast<float>(fill)) {
  for (const int i : {3, 4}) {
    if (node.input(i) != ir::ValueId::None) {
      (i == 3 ? mask_ : keep_) =
          Heads::of(with_adjacent_columns(planner, node.inputs[i]).broadcast_to(scores));
    }
  }
}

const float* AttentionMasks::apply(const Frame& frame, Index sample, Index head, Index query,
                                   Index first, float* scores, Index size) const {
  if (keep_.is_given()) {
    const bool* keep = keep_.at<bool>(frame, sample, head, query);
    if (keep_.column_stride != 0) {
      fill_hidden(scores, keep + first, size, fill_);
    } else if (!*keep) {
      std::fill_n(scores, size, fill_);
    }
  }
  if (!mask_.is_given()) {
    return nullptr;
  }
  const float* mask = mask_.at(frame, sample, head, query);
  if (mask_.column_stride != 0) {
    return mask + first;
  }
  std::for_each_n(scores, size, [&](float& score) { score += *mask; });
  return nullptr;
}

}  // namespace offramp::cpu
