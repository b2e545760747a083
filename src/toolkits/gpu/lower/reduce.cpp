#include <algorithm>

#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "support/checked.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/lower/rows.hpp"
#include "toolkits/gpu/lower/selection.hpp"

namespace offramp::gpu {
namespace {

using ir::ReduceKind;
using ir::UnaryKind;

Rows rows_of(Site& site, const std::vector<int>& axes) {
  const Formula data = site.data();
  return {data, site.result(data.order()), axes};
}

/// Whether a workgroup for each row would leave most cores idle.
bool has_few_long_rows(const Site& site, const Formula& data, const std::vector<int>& axes) {
  if (axes.empty() || !is_worth_splitting(site, data.shape)) {
    return false;
  }
  const std::int64_t rows = element_count(reduced(data.shape, axes));
  // Neighbouring rows share a workgroup.
  const int rows_per_core = contains(axes, data.order().back()) ? 1 : 16;
  constexpr std::int64_t long_row = 4096;
  return element_count(data.shape) >= rows * long_row &&
         rows < std::int64_t{site.target().cores()} * rows_per_core;
}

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
  Formula data = site.data();
  Result result = site.result(data.order());
  std::vector<int> axes = op.axes;
  const DType element = arithmetic_type(data.expr.steps().back().dtype);
  // A mean of the means of integers would round twice.
  if (has_few_long_rows(site, data, axes) && (op.kind != ReduceKind::Mean || is_float(element))) {
    if (const Split split = Split::of_rows(data, axes); split.parts > 1) {
      data = split(data);
      const View partial = site.temporary(element, reduced(data.shape, split(axes)), data.order());
      Rows parts(data, Result::of(partial), split(axes));
      parts.finish(site, "reduce parts", parts.reduce(op.kind, parts.x));
      data = Formula::of(partial);
      result = split(result);
      axes = {split.axis};
    }
  }
  Rows rows(data, result, axes);
  rows.finish(site, "reduce", rows.reduce(op.kind, rows.x));
}

void lower_arg_reduce(Site& site) {
  const auto& op = site.op<ir::ArgReduce>();
  Rows rows = rows_of(site, {op.axis});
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
void scan(Site& site, const ir::Cumulative& op, View from, const View& result) {
  constexpr std::int64_t radix = 32;
  const AxisOrder order = from.order();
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

void lower_cumulative(Site& site) {
  const View from = site.input(0);
  scan(site, site.op<ir::Cumulative>(), from, site.result(from.order()).view);
}

void lower_softmax(Site& site) {
  const auto& op = site.op<ir::Softmax>();
  Rows rows = rows_of(site, {op.axis});
  Kernel& kernel = rows.kernel;
  const Scalar shifted = rows.x - rows.reduce(ReduceKind::Max, rows.x);
  const Scalar power = kernel.unary(UnaryKind::Exp, shifted);
  const Scalar sum = rows.reduce(ReduceKind::Sum, power);
  rows.finish(site, "softmax",
              op.log ? shifted - kernel.unary(UnaryKind::Log, sum)
                     : power * kernel.unary(UnaryKind::Reciprocal, sum));
}

}  // namespace offramp::gpu
