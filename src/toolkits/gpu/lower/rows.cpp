#include <algorithm>
#include <numeric>

#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "support/checked.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/lower.hpp"

// Ops that combine the elements along some axes.

namespace offramp::gpu {
namespace {

using ir::ReduceKind;
using ir::UnaryKind;

/// A node's data and result on one nest, whose row is `axes`.
struct Rows {
  Rows(Site& site, const std::vector<int>& axes, std::vector<View*> others = {})
      : data(site.data()), result(site.result(data.order())) {
    const std::vector<View*> own = views_of(&data, &result);
    others.insert(others.end(), own.begin(), own.end());
    nest = add_nest(kernel, data.shape, data.order(), axes, others);
    x = data.read(kernel, nest.index);
  }

  Scalar reduce(ReduceKind kind, Scalar value) {
    return nest.row ? kernel.reduce(kind, value, {nest.row}) : value;
  }

  Scalar mean(Scalar value) {
    if (is_float(value.dtype())) {
      return reduce(ReduceKind::Sum, value) /
             kernel.cast(kernel.size(nest.row_size), value.dtype());
    }
    const DType wide = is_signed_integer(value.dtype()) ? DType::Int64 : DType::UInt64;
    const Scalar count = kernel.cast(kernel.size(std::max<std::int64_t>(nest.row_size, 1)), wide);
    return kernel.cast(reduce(ReduceKind::Sum, kernel.cast(value, wide)) / count, value.dtype());
  }

  void finish(Site& site, const char* name, Scalar value) {
    result.write(kernel, nest.index, value);
    site.target().launch(name, std::move(kernel));
  }

  Formula data;
  Result result;
  Kernel kernel;
  Nest nest;
  Scalar x;
};

/// Combines with each element those at `skip`, `skip + span`, ... positions before it.
Kernel scan_pass(const ir::Cumulative& op, const View& from, const View& to, std::int64_t skip,
                 std::int64_t span, std::int64_t count) {
  Kernel kernel;
  const Index index = kernel.parallel_axes(to.shape, to.order());
  const Scalar step = kernel.axis(count, AxisRole::Serial);
  const Scalar distance = (step * kernel.size(span)) + kernel.size(skip);
  Index source = index;
  source[op.axis] = op.reverse ? index[op.axis] + distance : index[op.axis] - distance;
  const Scalar inside = kernel.within(source[op.axis], to.shape[op.axis]);
  const Scalar term = kernel.select(inside, kernel.load(from, source, inside),
                                    kernel.constant(identity_of(op.kind), from.dtype));
  kernel.store(to, index, kernel.reduce(op.kind, term, {step}));
  return kernel;
}

}  // namespace

void lower_reduce(Site& site) {
  const auto& op = site.op<ir::Reduce>();
  Rows rows(site, op.axes);
  rows.finish(site, "reduce",
              op.kind == ReduceKind::Mean ? rows.mean(rows.x) : rows.reduce(op.kind, rows.x));
}

void lower_arg_reduce(Site& site) {
  const auto& op = site.op<ir::ArgReduce>();
  Rows rows(site, {op.axis});
  Kernel& kernel = rows.kernel;
  Scalar wins = kernel.binary(ir::BinaryKind::Equal, rows.x, rows.reduce(op.kind, rows.x));
  if (is_float(rows.x.dtype())) {
    wins = kernel.binary(ir::BinaryKind::Or, wins, kernel.unary(UnaryKind::IsNan, rows.x));
  }
  const ReduceKind tie = op.last ? ReduceKind::Max : ReduceKind::Min;
  const Scalar position =
      kernel.select(wins, kernel.cast(rows.nest.row, DType::Int64),
                    kernel.constant(op.last ? -1 : identity_of(tie), DType::Int64));
  rows.finish(site, "arg reduce", rows.reduce(tie, position));
}

/// Each pass makes the stretch that an element covers `radix` times as long.
void lower_cumulative(Site& site) {
  constexpr std::int64_t radix = 32;
  const auto& op = site.op<ir::Cumulative>();
  View from = site.input(0);
  const AxisOrder order = from.order();
  const View result = site.result(order).view;
  const std::int64_t length = from.shape[op.axis];
  std::int64_t span = 1;
  do {
    View to = span * radix >= length
                  ? result
                  : site.temporary(arithmetic_type(from.dtype), from.shape, order);
    const std::int64_t skip = span == 1 && op.exclusive ? 1 : 0;
    site.target().launch(
        "scan", scan_pass(op, from, to, skip, span, std::min(radix, divide_up(length, span))));
    from = std::move(to);
    span *= radix;
  } while (span < length);
}

void lower_norm(Site& site) {
  const auto& op = site.op<ir::Norm>();
  std::vector<int> axes(site.output_shape().size() - op.first_axis);
  std::iota(axes.begin(), axes.end(), op.first_axis);
  View scale;
  View bias;
  std::vector<View*> parameters;
  for (const int i : {1, 2}) {
    if (site.has_input(i)) {
      parameters.push_back(&((i == 1 ? scale : bias) = site.input(i)));
    }
  }
  Rows rows(site, axes, parameters);
  Kernel& kernel = rows.kernel;
  Scalar centred = rows.x;
  if (op.subtract_mean) {
    // Measured from the first element, the mean's error follows the row's spread and not its level.
    centred = centred - rows.data.read(kernel, rows.nest.row_start);
    centred = centred - rows.mean(centred);
  }
  const Scalar variance =
      rows.mean(centred * centred) + kernel.constant(op.epsilon, rows.x.dtype());
  Scalar y = centred * kernel.unary(UnaryKind::Reciprocal, kernel.unary(UnaryKind::Sqrt, variance));
  if (site.has_input(1)) {
    y = y * kernel.load(scale, rows.nest.index);
  }
  if (site.has_input(2)) {
    y = y + kernel.load(bias, rows.nest.index);
  }
  rows.finish(site, op.subtract_mean ? "layer norm" : "rms norm", y);
}

void lower_softmax(Site& site) {
  const auto& op = site.op<ir::Softmax>();
  Rows rows(site, {op.axis});
  Kernel& kernel = rows.kernel;
  const Scalar shifted = rows.x - rows.reduce(ReduceKind::Max, rows.x);
  const Scalar power = kernel.unary(UnaryKind::Exp, shifted);
  const Scalar sum = rows.reduce(ReduceKind::Sum, power);
  rows.finish(site, "softmax",
              op.log ? shifted - kernel.unary(UnaryKind::Log, sum)
                     : power * kernel.unary(UnaryKind::Reciprocal, sum));
}

}  // namespace offramp::gpu
