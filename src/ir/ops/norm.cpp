#include "ir/ops/norm.hpp"

#include <cmath>
#include <numeric>

#include "ir/builder.hpp"
#include "ir/ops/arithmetic.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

void normalize_row(std::span<double> row, const Norm& norm) {
  const auto count = static_cast<double>(row.size());
  const double mean = norm.subtract_mean ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
  double squares = 0;
  for (double& value : row) {
    value -= mean;
    squares += value * value;
  }
  const double deviation = std::sqrt((squares / count) + norm.epsilon);
  for (double& value : row) {
    value /= deviation;
  }
}

/// Input 1 scales and input 2 shifts.
BinaryKind role_of(int input) {
  return input == 1 ? BinaryKind::Mul : BinaryKind::Add;
}

}  // namespace

Types Norm::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_float(x, "the input");
  require_axis(x, first_axis);
  for (const int i : {1, 2}) {
    if (inference.has_input(i)) {
      const std::string_view subject = i == 1 ? "the scale" : "the bias";
      require_dtype(inference.input(i), x.dtype, subject);
      inference.require_broadcasts_to(inference.input(i).shape, x.shape, subject);
    }
  }
  return {x};
}

void Norm::evaluate(Evaluation& evaluation) const {
  const Shape shape = evaluation.output_shape();
  const std::int64_t length = size_from(shape, first_axis);
  std::vector<double> values = doubles_of(evaluation, 0);
  for (std::size_t start = 0; start < values.size(); start += length) {
    normalize_row(std::span(values).subspan(start, length), *this);
  }
  for (const int input : {1, 2}) {
    if (evaluation.has_input(input)) {
      const auto operand = to_doubles(broadcast_view(strided_input(evaluation, input), shape));
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = apply(role_of(input), values[i], operand[i]);
      }
    }
  }
  evaluation.set_output(0, std::span<const double>(values));
}

ValueIds Norm::expand(Builder& builder, const ValueIds& inputs) const {
  const DType dtype = builder.dtype(inputs[0]);
  const DType wide = accumulator_for(dtype);
  Reduce mean{ReduceKind::Mean, std::vector<int>(builder.rank(inputs[0]) - first_axis)};
  std::iota(mean.axes.begin(), mean.axes.end(), first_axis);
  ValueId x = builder.cast(inputs[0], wide);
  if (subtract_mean) {
    // The second round takes out the first mean's rounding error, which the division would amplify.
    for (int round = 0; round < 2; ++round) {
      x = builder.binary(BinaryKind::Sub, x, builder.add(mean, {x}));
    }
  }
  const ValueId variance = builder.add(mean, {builder.binary(BinaryKind::Mul, x, x)});
  const ValueId deviation =
      builder.unary(UnaryKind::Sqrt, builder.binary(BinaryKind::Add, variance, epsilon));
  x = builder.binary(BinaryKind::Div, x, deviation);
  for (int i = 1; i < std::ssize(inputs); ++i) {
    if (inputs[i] != ValueId::None) {
      x = builder.binary(role_of(i), x, builder.cast(inputs[i], wide));
    }
  }
  return {builder.cast(x, dtype)};
}

Types GroupNorm::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_float(x, "the input");
  require_min_rank(x, 2, "the input");
  inference.require_at_least(groups, 1, "the number of groups");
  inference.require_equal(x.shape[1], floor_div(x.shape[1], groups) * groups,
                          "the number of channels, which the groups must divide,");
  for (const int i : {1, 2}) {
    const std::string_view subject = i == 1 ? "the scale" : "the bias";
    require_dtype(inference.input(i), x.dtype, subject);
    require_shape(inference, inference.input(i), {x.shape[1]}, subject);
  }
  return {x};
}

ValueIds GroupNorm::expand(Builder& builder, const ValueIds& inputs) const {
  const Dims shape = builder.shape(inputs[0]);
  const Dim group_size = floor_div(shape[1], groups) * product(std::span(shape).subspan(2));
  const DType dtype = builder.dtype(inputs[0]);
  const auto widen = [&](int i) { return builder.cast(inputs[i], accumulator_for(dtype)); };
  const ValueId grouped = builder.reshape(widen(0), {shape[0], groups, group_size});
  ValueId x = builder.reshape(builder.add(Norm{2, epsilon}, {grouped}), shape);
  Dims per_channel(shape.size() - 1, 1);
  per_channel[0] = shape[1];
  for (const int i : {1, 2}) {
    x = builder.binary(role_of(i), x, builder.reshape(widen(i), per_channel));
  }
  return {builder.cast(x, dtype)};
}

}  // namespace offramp::ir
