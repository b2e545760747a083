#pragma once

#include <cstdint>
#include <vector>

#include "ir/inference.hpp"
#include "ir/op.hpp"

// How index tensors address data, for gathering and scattering alike. Positions are row-major.

namespace offramp::ir {

/// For indices that replace the coordinate along `axis` and keep the others.
void require_element_indices(Inference& inference, const Type& data, const Type& indices, int axis);
std::vector<std::int64_t> element_positions(const Shape& data, const Tensor& indices, int axis);

/// For indices whose last axis holds leading coordinates: the shape of all the slices they select.
Dims indexed_slices_shape(Inference& inference, const Type& data, const Type& indices,
                          int batch_dims);

/// For such indices as `inputs[1]`: the sizes of the axes of `inputs[0]` that they address.
inline Dims addressed_sizes(InputTypes inputs, int batch_dims) {
  const auto first = inputs[0]->shape.begin() + batch_dims;
  return {first, first + inputs[1]->shape.back().value()};
}

struct IndexedSlices {
  std::vector<std::int64_t> starts;
  std::int64_t length;
};

IndexedSlices locate_slices(const Shape& data, const Tensor& indices, int batch_dims);

}  // namespace offramp::ir
