// Ops that combine or compare the elements along axes.

#include <algorithm>

#include "formats/tflite/ops/table.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::tflite {
namespace {

using ir::ReduceKind;

template <ReduceKind kind>
Outputs reduce(Node& node) {
  Wire x = node.input(0);
  // An axis may be named twice, and a scalar takes any.
  std::vector<int> axes;
  for (const std::int64_t axis : x.rank() == 0 ? Ints() : node.constant_ints(1)) {
    if (!contains(axes, x.axis(axis))) {
      axes.push_back(x.axis(axis));
    }
  }
  std::ranges::sort(axes);
  if (axes.empty()) {
    return x;
  }
  x = x.apply(ir::Reduce{kind, axes});
  if (node.flag("keep_dims")) {
    return x;
  }
  Dims kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!contains(axes, axis)) {
      kept.push_back(x.size(axis));
    }
  }
  // Quantised first, so that the reduction and its Quantize stay one group.
  return node.wire(node.as_output(0, x, false)).reshape(kept);
}

/// Quantisation keeps the order of elements, so these need not undo it.
template <ReduceKind kind>
Outputs find_extreme(Node& node) {
  Wire x = node.stored(0);
  x = x.dtype() == DType::Bool ? x.cast(DType::UInt8) : x;
  const int axis = x.axis(node.constant_int(1));
  return x.apply(ir::ArgReduce{kind, axis}).squeeze(axis);
}

Outputs top_k(Node& node) {
  const Wire x = node.stored(0);
  const Wire indices = x.apply(ir::ArgTop{x.axis(-1), node.dim(1)});
  return {x.apply(ir::GatherElements{x.axis(-1)}, {indices}), indices};
}

Outputs cumulative_sum(Node& node) {
  const Wire x = node.input(0);
  return x.apply(ir::Cumulative{ReduceKind::Sum, x.axis(node.constant_int(1)),
                                node.flag("exclusive"), node.flag("reverse")});
}

Outputs softmax(Node& node) {
  const Wire x = node.input(0);
  return (x * node.real("beta")).apply(ir::Softmax{x.axis(-1)});
}

Outputs log_softmax(Node& node) {
  const Wire x = node.input(0);
  return x.apply(ir::Softmax{x.axis(-1), true});
}

Outputs l2_normalization(Node& node) {
  constexpr double least_norm = 1e-6;
  const Wire x = node.input(0);
  return node.activated(x /
                        sum(x * x, {-1}).apply(UnaryKind::Sqrt).apply(BinaryKind::Max, least_norm));
}

constexpr OpEntry reduction_table[] = {
    {"ARG_MAX", find_extreme<ReduceKind::Max>},
    {"ARG_MIN", find_extreme<ReduceKind::Min>},
    {"CUMSUM", cumulative_sum},
    {"L2_NORMALIZATION", l2_normalization},
    {"LOG_SOFTMAX", log_softmax},
    {"MEAN", reduce<ReduceKind::Mean>},
    {"REDUCE_ALL", reduce<ReduceKind::Min>},
    {"REDUCE_ANY", reduce<ReduceKind::Max>},
    {"REDUCE_MAX", reduce<ReduceKind::Max>},
    {"REDUCE_MIN", reduce<ReduceKind::Min>},
    {"REDUCE_PROD", reduce<ReduceKind::Product>},
    {"SOFTMAX", softmax},
    {"SUM", reduce<ReduceKind::Sum>},
    {"TOPK_V2", top_k},
};

}  // namespace

const OpTable reduction_ops = reduction_table;

}  // namespace offramp::tflite
