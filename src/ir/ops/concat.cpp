#include "ir/ops/concat.hpp"

#include "ir/ops/support.hpp"

namespace offramp::ir {

Types Concat::infer(Inference& inference) const {
  Type result = inference.input(0);
  require_axis(result, axis);
  Dims lengths = {result.shape[axis]};
  for (int i = 1; i < inference.input_count(); ++i) {
    const Type& part = inference.input(i);
    const std::string subject = fmt::format("input {}", i);
    require_dtype(part, result.dtype, subject);
    require_rank(part, result.rank(), subject);
    lengths.push_back(part.shape[axis]);
    result.shape[axis] = part.shape[axis];
    require_shape(inference, part, result.shape, subject);
    for (int other = 0; other < result.rank(); ++other) {
      if (part.shape[other].is_constant()) {
        result.shape[other] = part.shape[other];
      }
    }
  }
  result.shape[axis] = sum(lengths);
  return {result};
}

void Concat::evaluate(Evaluation& evaluation) const {
  const Tensor& output = evaluation.allocate_output();
  std::int64_t start = 0;
  for (int i = 0; i < evaluation.input_count(); ++i) {
    const Tensor& part = strided_input(evaluation, i);
    copy_elements(part, narrowed_view(output, axis, start, part.shape()[axis]));
    start += part.shape()[axis];
  }
}

}  // namespace offramp::ir
