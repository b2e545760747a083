#include "ir/ops/indexing.hpp"

#include "ir/ops/support.hpp"

namespace offramp::ir {

void require_element_indices(Inference& inference, const Type& data, const Type& indices,
                             int axis) {
  require_axis(data, axis);
  require_indices(indices, "the indices");
  require_rank(indices, data.rank(), "the indices");
  for (int other = 0; other < data.rank(); ++other) {
    if (other != axis) {
      inference.require_at_least(data.shape[other], indices.shape[other],
                                 fmt::format("axis {} of the data", other));
    }
  }
}

std::vector<std::int64_t> element_positions(const Shape& data, const Tensor& indices, int axis) {
  std::vector<std::int64_t> positions = to_ints(indices);
  const Strides strides = dense_strides(data);
  Shape index(data.size(), 0);
  for (std::int64_t& position : positions) {
    const std::int64_t moved = resolve_index(position, data[axis]) - index[axis];
    position = offset_of(index, strides) + (moved * strides[axis]);
    next_index(index, indices.shape());
  }
  return positions;
}

Dims indexed_slices_shape(Inference& inference, const Type& data, const Type& indices,
                          int batch_dims) {
  require_indices(indices, "the indices");
  if (batch_dims < 0 || batch_dims >= indices.rank()) {
    fail<ModelError>("indices of type {} cannot have {} batch axes", indices, batch_dims);
  }
  const auto depth = indices.shape.back().constant();
  if (!depth || *depth > data.rank() - batch_dims) {
    fail<ModelError>("indices of type {} do not address {}", indices, data);
  }
  for (int axis = 0; axis < batch_dims; ++axis) {
    inference.require_equal(indices.shape[axis], data.shape[axis], "a batch axis of the indices");
  }
  Dims shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), data.shape.begin() + batch_dims + *depth, data.shape.end());
  return shape;
}

IndexedSlices locate_slices(const Shape& data, const Tensor& indices, int batch_dims) {
  const std::vector<std::int64_t> coordinates = to_ints(indices);
  const auto depth = static_cast<int>(indices.shape().back());
  const std::int64_t count = size_between(indices.shape(), 0, indices.rank() - 1);
  const std::int64_t per_batch = size_between(indices.shape(), batch_dims, indices.rank() - 1);
  IndexedSlices slices{{}, size_from(data, batch_dims + depth)};
  for (std::int64_t i = 0; slices.length > 0 && i < count; ++i) {
    std::int64_t slice = i / per_batch;
    for (int level = 0; level < depth; ++level) {
      const std::int64_t size = data[batch_dims + level];
      slice = (slice * size) + resolve_index(coordinates[(i * depth) + level], size);
    }
    slices.starts.push_back(slice * slices.length);
  }
  return slices;
}

}  // namespace offramp::ir
