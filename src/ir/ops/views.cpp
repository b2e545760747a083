#include "ir/ops/views.hpp"

#include <algorithm>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

void require_sizes(Inference& inference, const Dims& sizes) {
  for (const Dim& size : sizes) {
    inference.require_at_least(size, 0, "a size of the result");
  }
}

bool stays_inside(std::int64_t start, std::int64_t step, std::int64_t count, std::int64_t size) {
  std::int64_t reach = 0;
  if (start < 0 || start >= size || __builtin_mul_overflow(count - 1, step, &reach)) {
    return false;
  }
  return reach >= -start && reach < size - start;
}

}  // namespace

Types Reshape::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_sizes(inference, shape);
  const Dim found = product(x.shape);
  const Dim expected = product(shape);
  if (found != expected) {
    inference.require_equal(found, expected,
                            fmt::format("the number of elements of {}, to be reshaped to {},",
                                        bracketed(x.shape), bracketed(shape)));
  }
  return {{x.dtype, shape}};
}

void Reshape::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, strided_input(evaluation, 0).reshaped(evaluation.output_shape()));
}

Types Transpose::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  AxisOrder sorted = order;
  std::ranges::sort(sorted);
  if (sorted != row_major(x.rank())) {
    fail<ModelError>("{} is not a permutation of the axes of {}", bracketed(order), x);
  }
  return {{x.dtype, permuted(x.shape, order)}};
}

void Transpose::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, transposed_view(strided_input(evaluation, 0), order));
}

Types Slice::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_count(starts.size(), x.rank(), "starts");
  require_count(steps.size(), x.rank(), "steps");
  require_count(sizes.size(), x.rank(), "sizes");
  require_sizes(inference, sizes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto known = constants_of(Dims{starts[axis], sizes[axis], x.shape[axis]});
    if (known && (*known)[1] > 0 &&
        !stays_inside((*known)[0], steps[axis], (*known)[1], (*known)[2])) {
      fail<ModelError>("{} elements from index {} do not fit axis {} of {}", sizes[axis],
                       starts[axis], axis, x);
    }
  }
  return {{x.dtype, sizes}};
}

void Slice::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  const Shape shape = evaluation.output_shape();
  if (element_count(shape) == 0) {
    evaluation.allocate_output();
    return;
  }
  const Shape first = evaluation.bindings()(starts);
  Strides strides = x.strides();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!stays_inside(first[axis], steps[axis], shape[axis], x.shape()[axis])) {
      fail<InputError>("{} elements from index {} do not fit an axis of size {}", shape[axis],
                       first[axis], x.shape()[axis]);
    }
    strides[axis] *= shape[axis] > 1 ? steps[axis] : 1;
  }
  evaluation.set_output(0, strided_view(x, offset_of(first, x.strides()), shape, strides));
}

Types Broadcast::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_sizes(inference, shape);
  inference.require_broadcasts_to(x.shape, shape, "the input");
  return {{x.dtype, shape}};
}

void Broadcast::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, broadcast_view(strided_input(evaluation, 0), evaluation.output_shape()));
}

}  // namespace offramp::ir
