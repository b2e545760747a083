#include "ir/ops/quantize.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

void check_parameters(Inference& inference, DType stored, int axis, std::int64_t block_size) {
  const Type& data = inference.input(0);
  const Type& scale = inference.input(1);
  require_number(data, "the data");
  require_number(scale, "the scale");
  if (block_size < 0) {
    fail<ModelError>("expected a block size of at least 0, found {}", block_size);
  }
  if (scale.rank() > 0) {
    require_axis(data, axis);
    Dims expected = {data.shape[axis]};
    if (block_size > 0) {
      expected = data.shape;
      expected[axis] = ceil_div(data.shape[axis], block_size);
    }
    require_shape(inference, scale, expected, "the scale");
  }
  if (inference.has_input(2)) {
    require_dtype(inference.input(2), stored, "the zero point");
    require_shape(inference, inference.input(2), scale.shape, "the zero point");
  }
}

/// Replaces each of the data's `values` by `change(value, scale, zero_point)`.
template <class Change>
void transform(const Evaluation& evaluation, int axis, std::int64_t block_size,
               std::vector<double>& values, Change change) {
  const Shape& shape = strided_input(evaluation, 0).shape();
  const std::vector<double> scales = doubles_of(evaluation, 1);
  const std::vector<double> zeros =
      evaluation.has_input(2) ? doubles_of(evaluation, 2) : std::vector<double>(scales.size());
  const Shape& scale_shape = strided_input(evaluation, 1).shape();
  const bool whole = scale_shape.empty();
  const bool blocked = !whole && block_size > 0;
  const std::int64_t size = whole ? 1 : shape[axis];
  const std::int64_t inner = whole ? std::ssize(values) : size_from(shape, axis + 1);
  for (std::int64_t row = 0; row * inner < std::ssize(values); ++row) {
    const std::int64_t first =
        blocked ? ((row / size * scale_shape[axis]) + (row % size / block_size)) * inner
                : row % size;
    for (std::int64_t i = 0; i < inner; ++i) {
      const std::int64_t parameter = blocked ? first + i : first;
      double& value = values[(row * inner) + i];
      value = change(value, scales[parameter], zeros[parameter]);
    }
  }
}

}  // namespace

Types Quantize::infer(Inference& inference) const {
  check_parameters(inference, to, axis, block_size);
  const Type result{to, inference.input(0).shape};
  require_number(result, "the result");
  return {result};
}

void Quantize::evaluate(Evaluation& evaluation) const {
  std::vector<double> values = doubles_of(evaluation, 0);
  const Shape shape = evaluation.output_shape();
  // Ties depend on the precision of the quotient, which ONNX takes from the scale.
  const DType scale_dtype = strided_input(evaluation, 1).dtype();
  const bool half = scale_dtype == DType::Float16 || scale_dtype == DType::BFloat16;
  transform(evaluation, axis, block_size, values,
            [](double x, double scale, double /*zero*/) { return x / scale; });
  values = to_doubles(from_doubles(half ? scale_dtype : DType::Float32, shape, values));
  if (is_float(to)) {
    transform(evaluation, axis, block_size, values,
              [](double x, double /*scale*/, double zero) { return zero == 0 ? x : x + zero; });
    evaluation.set_output(0, cast(Tensor::of(shape, values), to, {.saturate = saturate}));
    return;
  }
  const double levels = std::ldexp(1, bit_width(to));
  const double low = is_signed_integer(to) ? -levels / 2 : 0;
  transform(evaluation, axis, block_size, values, [&](double x, double /*scale*/, double zero) {
    return std::clamp(std::nearbyint(x) + zero, low, low + levels - 1);
  });
  evaluation.set_output(0, std::span<const double>(values));
}

Types Dequantize::infer(Inference& inference) const {
  check_parameters(inference, inference.input(0).dtype, axis, block_size);
  const Type result{to, inference.input(0).shape};
  require_float(result, "the result");
  return {result};
}

void Dequantize::evaluate(Evaluation& evaluation) const {
  std::vector<double> values = doubles_of(evaluation, 0);
  transform(evaluation, axis, block_size, values,
            [](double x, double scale, double zero) { return (x - zero) * scale; });
  evaluation.set_output(0, std::span<const double>(values));
}

}  // namespace offramp::ir
