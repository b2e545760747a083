#include "ir/ops/softmax.hpp"

#include <algorithm>
#include <cmath>

#include "ir/builder.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

void normalize_row(std::span<double> row, bool log) {
  const double largest = *std::ranges::max_element(row);
  double sum = 0;
  for (double& value : row) {
    value -= largest;
    sum += std::exp(value);
  }
  const double log_sum = std::log(sum);
  for (double& value : row) {
    value = log ? value - log_sum : std::exp(value) / sum;
  }
}

}  // namespace

Types Softmax::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_float(x, "the input");
  require_axis(x, axis);
  return {x};
}

void Softmax::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  const AxisOrder order = axes_last(x.rank(), {axis});
  const Tensor rows = transposed_view(x, order);
  const std::int64_t length = x.shape()[axis];
  std::vector<double> values = to_doubles(rows);
  for (std::size_t start = 0; start < values.size(); start += length) {
    normalize_row(std::span(values).subspan(start, length), log);
  }
  evaluation.set_output(0, restore_axes(from_doubles(x.dtype(), rows.shape(), values), order));
}

ValueIds Softmax::expand(Builder& builder, const ValueIds& inputs) const {
  const DType dtype = builder.dtype(inputs[0]);
  const ValueId x = builder.cast(inputs[0], accumulator_for(dtype));
  const ValueId largest = builder.add(Reduce{ReduceKind::Max, {axis}}, {x});
  const ValueId shifted = builder.binary(BinaryKind::Sub, x, largest);
  const ValueId powers = builder.unary(UnaryKind::Exp, shifted);
  const ValueId sum = builder.add(Reduce{ReduceKind::Sum, {axis}}, {powers});
  const ValueId result =
      log ? builder.binary(BinaryKind::Sub, shifted, builder.unary(UnaryKind::Log, sum))
          : builder.binary(BinaryKind::Div, powers, sum);
  return {builder.cast(result, dtype)};
}

}  // namespace offramp::ir
