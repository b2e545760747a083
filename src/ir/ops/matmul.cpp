#include "ir/ops/matmul.hpp"

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

Dims leading_axes(const Dims& shape) {
  return {shape.begin(), shape.end() - 2};
}

/// For each matrix of the result, which of an operand's matrices it uses.
std::vector<std::int64_t> matrix_numbers(const Shape& operand, const Shape& batch) {
  const Shape own(operand.begin(), operand.end() - 2);
  const Strides strides = broadcast_strides(own, dense_strides(own), batch);
  std::vector<std::int64_t> numbers;
  Shape index(batch.size(), 0);
  do {
    numbers.push_back(offset_of(index, strides));
  } while (next_index(index, batch));
  return numbers;
}

double multiply_add(double a, double b, double sum) {
  return sum + (a * b);
}

std::int64_t multiply_add(std::int64_t a, std::int64_t b, std::int64_t sum) {
  using Wrapping = std::uint64_t;
  return static_cast<std::int64_t>(Wrapping(sum) + (Wrapping(a) * Wrapping(b)));
}

template <class T>
void multiply(Evaluation& evaluation, const std::vector<T>& a, const std::vector<T>& b) {
  const Shape shape = evaluation.output_shape();
  const Shape batch(shape.begin(), shape.end() - 2);
  const std::int64_t rows = shape[batch.size()];
  const std::int64_t columns = shape.back();
  const std::int64_t depth = strided_input(evaluation, 0).shape().back();
  const auto a_numbers = matrix_numbers(strided_input(evaluation, 0).shape(), batch);
  const auto b_numbers = matrix_numbers(strided_input(evaluation, 1).shape(), batch);
  std::vector<T> result(element_count(shape));
  for (std::size_t matrix = 0; matrix < a_numbers.size(); ++matrix) {
    for (std::int64_t row = 0; row < rows; ++row) {
      T* sums = result.data() + (((matrix * rows) + row) * columns);
      for (std::int64_t k = 0; k < depth; ++k) {
        const T factor = a[(((a_numbers[matrix] * rows) + row) * depth) + k];
        const T* others = b.data() + (((b_numbers[matrix] * depth) + k) * columns);
        for (std::int64_t column = 0; column < columns; ++column) {
          sums[column] = multiply_add(factor, others[column], sums[column]);
        }
      }
    }
  }
  evaluation.set_output(0, std::span<const T>(result));
}

}  // namespace

Types MatMul::infer(Inference& inference) const {
  const Type& a = inference.input(0);
  const Type& b = inference.input(1);
  require_number(a, "A");
  require_dtype(b, a.dtype, "B, like A,");
  require_min_rank(a, 2, "A");
  require_min_rank(b, 2, "B");
  inference.require_equal(a.shape.back(), b.shape[b.rank() - 2], "the inner dimension of A");
  Dims shape = inference.broadcast(leading_axes(a.shape), leading_axes(b.shape));
  shape.push_back(a.shape[a.rank() - 2]);
  shape.push_back(b.shape.back());
  return {{a.dtype, shape}};
}

void MatMul::evaluate(Evaluation& evaluation) const {
  if (element_count(evaluation.output_shape()) == 0) {
    evaluation.allocate_output();
  } else if (is_float(evaluation.output_dtype())) {
    multiply(evaluation, doubles_of(evaluation, 0), doubles_of(evaluation, 1));
  } else {
    multiply(evaluation, ints_of(evaluation, 0), ints_of(evaluation, 1));
  }
}

double MatMul::flops(const Types& inputs, const Types& outputs) const {
  return 2 * count_elements(outputs[0].shape) * static_cast<double>(inputs[0].shape.back().value());
}

}  // namespace offramp::ir
