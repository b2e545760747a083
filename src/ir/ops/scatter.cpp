#include "ir/ops/scatter.hpp"

#include "ir/ops/arithmetic.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

std::string_view name_of(std::optional<BinaryKind> combine) {
  return combine ? to_string(*combine) : "Replace";
}

Types check_updates(Inference& inference, const Dims& shape, std::optional<BinaryKind> combine) {
  const Type& data = inference.input(0);
  require_dtype(inference.input(2), data.dtype, "the updates");
  require_shape(inference, inference.input(2), shape, "the updates");
  if (combine && data.dtype != DType::Bool) {
    require_number(data, "the data");
  }
  return {data};
}

template <class T, class Combine>
void combine_into(Evaluation& evaluation, const IndexedSlices& slices, std::vector<T> values,
                  const std::vector<T>& updates, Combine combine) {
  auto update = updates.begin();
  for (const std::int64_t start : slices.starts) {
    for (std::int64_t i = start; i < start + slices.length; ++i) {
      values[i] = combine(values[i], *update++);
    }
  }
  evaluation.set_output(0, std::span<const T>(values));
}

void scatter(Evaluation& evaluation, const IndexedSlices& slices,
             std::optional<BinaryKind> combine) {
  const DType dtype = evaluation.output_dtype();
  if (!combine) {
    const Tensor result = strided_input(evaluation, 0).clone();
    const RunCopier copier(strided_input(evaluation, 2), result);
    for (std::int64_t i = 0; i < std::ssize(slices.starts); ++i) {
      copier.copy(i * slices.length, slices.starts[i], slices.length);
    }
    evaluation.set_output(0, result);
  } else if (is_float(dtype)) {
    combine_into(evaluation, slices, doubles_of(evaluation, 0), doubles_of(evaluation, 2),
                 [&](double a, double b) { return apply(*combine, a, b); });
  } else {
    combine_into(evaluation, slices, ints_of(evaluation, 0), ints_of(evaluation, 2),
                 [&](std::int64_t a, std::int64_t b) { return apply(*combine, a, b, dtype); });
  }
}

}  // namespace

void ScatterElements::fields(Fields& fields) const {
  fields("axis", axis)("combine", name_of(combine));
}

Types ScatterElements::infer(Inference& inference) const {
  require_element_indices(inference, inference.input(0), inference.input(1), axis);
  return check_updates(inference, inference.input(1).shape, combine);
}

void ScatterElements::evaluate(Evaluation& evaluation) const {
  scatter(evaluation,
          {element_positions(evaluation.output_shape(), strided_input(evaluation, 1), axis), 1},
          combine);
}

void ScatterNd::fields(Fields& fields) const {
  fields("combine", name_of(combine));
}

Types ScatterNd::infer(Inference& inference) const {
  const Dims shape = indexed_slices_shape(inference, inference.input(0), inference.input(1), 0);
  return check_updates(inference, shape, combine);
}

void ScatterNd::evaluate(Evaluation& evaluation) const {
  scatter(evaluation, locate_slices(evaluation.output_shape(), strided_input(evaluation, 1), 0),
          combine);
}

}  // namespace offramp::ir
