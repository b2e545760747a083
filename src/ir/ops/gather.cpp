#include "ir/ops/gather.hpp"

#include "ir/ops/support.hpp"

namespace offramp::ir {

Types Gather::infer(Inference& inference) const {
  const Type& data = inference.input(0);
  const Type& indices = inference.input(1);
  require_axis(data, axis);
  require_indices(indices, "the indices");
  Dims shape = data.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return {{data.dtype, shape}};
}

void Gather::evaluate(Evaluation& evaluation) const {
  const Tensor& data = strided_input(evaluation, 0);
  const Tensor& output = evaluation.allocate_output();
  if (output.size() == 0) {
    return;
  }
  const std::int64_t size = data.shape()[axis];
  const std::int64_t outer = size_between(data.shape(), 0, axis);
  const std::int64_t inner = size_from(data.shape(), axis + 1);
  const std::vector<std::int64_t> indices = ints_of(evaluation, 1);
  const RunCopier copier(data, output);
  std::int64_t position = 0;
  for (std::int64_t block = 0; block < outer; ++block) {
    for (const std::int64_t index : indices) {
      copier.copy(((block * size) + resolve_index(index, size)) * inner, position, inner);
      position += inner;
    }
  }
}

Types GatherElements::infer(Inference& inference) const {
  const Type& data = inference.input(0);
  const Type& indices = inference.input(1);
  require_element_indices(inference, data, indices, axis);
  return {{data.dtype, indices.shape}};
}

void GatherElements::evaluate(Evaluation& evaluation) const {
  const Tensor& data = strided_input(evaluation, 0);
  take_runs(data, element_positions(data.shape(), strided_input(evaluation, 1), axis), 1,
            evaluation.allocate_output());
}

Types GatherNd::infer(Inference& inference) const {
  const Type& data = inference.input(0);
  return {{data.dtype, indexed_slices_shape(inference, data, inference.input(1), batch_dims)}};
}

void GatherNd::evaluate(Evaluation& evaluation) const {
  const Tensor& data = strided_input(evaluation, 0);
  const Tensor& output = evaluation.allocate_output();
  const IndexedSlices slices =
      locate_slices(data.shape(), strided_input(evaluation, 1), batch_dims);
  take_runs(data, slices.starts, slices.length, output);
}

}  // namespace offramp::ir
