#include <algorithm>
#include <limits>

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/reduce.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using ir::ReduceKind;
using Axes = std::vector<int>;
using Reducer = Wire (*)(Wire x, const Axes& axes);

template <ReduceKind kind>
Wire reduce(Wire x, const Axes& axes) {
  return axes.empty() ? x : x.apply(ir::Reduce{kind, axes});
}

constexpr Reducer total = reduce<ReduceKind::Sum>;

/// In a float type that has room for intermediate results.
Wire as_float(Wire x) {
  return is_float(x.dtype()) ? x.widened() : x.cast(DType::Float64);
}

Wire l1(Wire x, const Axes& axes) {
  return total(x.apply(UnaryKind::Abs), axes);
}

Wire sum_of_squares(Wire x, const Axes& axes) {
  return total(x * x, axes);
}

Wire l2(Wire x, const Axes& axes) {
  return sum_of_squares(as_float(x), axes).apply(UnaryKind::Sqrt).cast(x.dtype());
}

Wire log_sum(Wire x, const Axes& axes) {
  return total(as_float(x), axes).apply(UnaryKind::Log).cast(x.dtype());
}

Wire log_sum_exp(Wire input, const Axes& axes) {
  const Wire x = as_float(input);
  const Wire largest = reduce<ReduceKind::Max>(x, axes);
  const Wire finite =
      largest.apply(UnaryKind::Abs) < x.scalar(std::numeric_limits<double>::infinity());
  const Wire shift = where(finite, largest, x.scalar(0));
  return (log_sum((x - shift).apply(UnaryKind::Exp), axes) + shift).cast(input.dtype());
}

Wire drop_unless_kept(const Node& node, Wire reduced, const Axes& axes) {
  if (node.flag("keepdims", true)) {
    return reduced;
  }
  Dims shape = reduced.shape();
  std::for_each(axes.rbegin(), axes.rend(), [&](int axis) { shape.erase(shape.begin() + axis); });
  return reduced.reshape(shape);
}

Wire reduce_as_stated(Node& node, Reducer reducer) {
  const Wire x = node.input(0);
  Axes axes;
  for (const std::int64_t axis : node.ints_from("axes", 1)) {
    axes.push_back(x.axis(axis));
  }
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (!node.flag("noop_with_empty_axes") && axes.empty()) {
    axes = row_major(x.rank());
  }
  return drop_unless_kept(node, reducer(x, axes), axes);
}

template <Reducer reducer>
Outputs reduction(Node& node) {
  return reduce_as_stated(node, reducer);
}

template <ReduceKind kind>
Outputs arg_reduce(Node& node) {
  const Wire x = node.input(0);
  const int axis = x.axis(node.integer("axis", 0));
  return drop_unless_kept(node, x.apply(ir::ArgReduce{kind, axis, node.flag("select_last_index")}),
                          {axis});
}

template <ReduceKind kind>
Outputs cumulative(Node& node) {
  const Wire x = node.input(0);
  return x.apply(ir::Cumulative{kind, x.axis(node.constant_int(1)), node.flag("exclusive"),
                                node.flag("reverse")});
}

Axes spatial_axes(Wire x) {
  const Axes all = row_major(x.rank());
  return {all.begin() + x.axis(1) + 1, all.end()};
}

template <ReduceKind kind>
Outputs global_pool(Node& node) {
  return reduce<kind>(node.input(0), spatial_axes(node.input(0)));
}

Outputs global_lp_pool(Node& node) {
  const Wire x = node.input(0);
  const double p = node.real("p", 2);
  const Wire powers = x.widened().apply(UnaryKind::Abs).apply(BinaryKind::Pow, p);
  return total(powers, spatial_axes(x)).apply(BinaryKind::Pow, 1 / p).cast(x.dtype());
}

constexpr OpEntry reduction_table[] = {
    {"ArgMax", arg_reduce<ReduceKind::Max>},
    {"ArgMin", arg_reduce<ReduceKind::Min>},
    {"CumProd", cumulative<ReduceKind::Product>},
    {"CumSum", cumulative<ReduceKind::Sum>},
    {"GlobalAveragePool", global_pool<ReduceKind::Mean>},
    {"GlobalLpPool", global_lp_pool},
    {"GlobalMaxPool", global_pool<ReduceKind::Max>},
    {"ReduceL1", reduction<l1>},
    {"ReduceL2", reduction<l2>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<reduce<ReduceKind::Max>>},
    {"ReduceMean", reduction<reduce<ReduceKind::Mean>>},
    {"ReduceMin", reduction<reduce<ReduceKind::Min>>},
    {"ReduceProd", reduction<reduce<ReduceKind::Product>>},
    {"ReduceSum", reduction<reduce<ReduceKind::Sum>>},
    {"ReduceSumSquare", in_float32<reduction<sum_of_squares>>},
};

}  // namespace

const OpTable reduction_ops = reduction_table;

}  // namespace offramp::onnx
