#include "ir/ops/determinant.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// Gaussian elimination with partial pivoting, in place.
double determinant(double* matrix, std::int64_t size) {
  const auto row = [&](std::int64_t i) { return matrix + (i * size); };
  double result = 1;
  for (std::int64_t column = 0; column < size && result != 0; ++column) {
    std::int64_t pivot = column;
    for (std::int64_t i = column + 1; i < size; ++i) {
      pivot = std::abs(row(i)[column]) > std::abs(row(pivot)[column]) ? i : pivot;
    }
    if (pivot != column) {
      std::swap_ranges(row(pivot), row(pivot + 1), row(column));
      result = -result;
    }
    result *= row(column)[column];
    for (std::int64_t i = column + 1; i < size; ++i) {
      const double factor = row(i)[column] / row(column)[column];
      for (std::int64_t j = column; j < size; ++j) {
        row(i)[j] -= factor * row(column)[j];
      }
    }
  }
  return result;
}

}  // namespace

Types Det::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_float(x, "the input");
  require_min_rank(x, 2, "the input");
  inference.require_equal(x.shape.back(), x.shape[x.rank() - 2], "the number of columns");
  return {{x.dtype, {x.shape.begin(), x.shape.end() - 2}}};
}

void Det::evaluate(Evaluation& evaluation) const {
  const std::int64_t size = strided_input(evaluation, 0).shape().back();
  std::vector<double> values = doubles_of(evaluation, 0);
  std::vector<double> results(element_count(evaluation.output_shape()));
  for (std::int64_t i = 0; i < std::ssize(results); ++i) {
    results[i] = determinant(values.data() + (i * size * size), size);
  }
  evaluation.set_output(0, std::span<const double>(results));
}

}  // namespace offramp::ir
