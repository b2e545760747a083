// A sparse tensor is a tree. Each level runs along one axis, or along one axis of the blocks into
// which the tensor is cut, and lists either all of its indices or those that hold something.

#include "formats/tflite/file/sparsity.hpp"

#include "formats/tflite/model.hpp"
#include "ir/ops/support.hpp"
#include "ir/wire.hpp"

namespace offramp::tflite {
namespace {

namespace sparsity_field {
constexpr int traversal_order = 0, block_map = 1, dim_metadata = 2;
}
namespace level_field {
constexpr int format = 0, dense_size = 1, array_segments = 2, array_indices = 4;
}

Ints index_vector(const FlatTable& level, int union_field) {
  const FlatTable vector = level.table(union_field + 1);
  switch (level.scalar<std::uint8_t>(union_field)) {
    case 1: return vector.numbers<std::int32_t, std::int64_t>(0);
    case 2: return vector.numbers<std::uint16_t, std::int64_t>(0);
    case 3: return vector.numbers<std::uint8_t, std::int64_t>(0);
    default: return {};
  }
}

/// Takes where each node of a level starts in the dense tensor, and gives that for their children.
Ints descend(const Ints& starts, const FlatTable& level, std::int64_t size, std::int64_t stride) {
  Ints children;
  if (level.scalar<std::uint8_t>(level_field::format) == 0) {
    for (const std::int64_t start : starts) {
      for (std::int64_t i = 0; i < size; ++i) {
        children.push_back(start + (i * stride));
      }
    }
    return children;
  }
  const Ints segments = index_vector(level, level_field::array_segments);
  const Ints indices = index_vector(level, level_field::array_indices);
  ir::require_count(segments.size(), starts.size() + 1, "bounds of sparse segments");
  for (std::size_t parent = 0; parent < starts.size(); ++parent) {
    const std::int64_t end = segments[parent + 1];
    if (segments[parent] != std::ssize(children) || end > std::ssize(indices) ||
        end - segments[parent] > size) {
      fail<ModelError>("the sparse segment from {} to {} is out of place", segments[parent], end);
    }
    for (std::int64_t i = segments[parent]; i < end; ++i) {
      if (indices[i] < 0 || indices[i] >= size) {
        fail<ModelError>("the sparse index {} is out of range for size {}", indices[i], size);
      }
      children.push_back(starts[parent] + (indices[i] * stride));
    }
  }
  return children;
}

}  // namespace

Tensor densify(const FlatTable& sparsity, const Tensor& values, const Shape& shape) {
  const std::vector<FlatTable> levels = sparsity.tables(sparsity_field::dim_metadata);
  const auto axes = [&](int field, std::size_t rank) {
    return ir::resolve_axes(sparsity.numbers<std::int32_t, std::int64_t>(field),
                            static_cast<int>(rank));
  };
  const std::vector<int> blocked = axes(sparsity_field::block_map, shape.size());
  const AxisOrder order = axes(sparsity_field::traversal_order, levels.size());
  ir::require_count(levels.size(), shape.size() + blocked.size(), "sparse levels");
  ir::require_count(order.size(), levels.size(), "axes in the order of sparse levels");

  Tensor dense(values.dtype(), shape);
  if (dense.size() == 0) {
    return dense;
  }
  Shape sizes = shape;
  Strides strides = dense_strides(shape);
  const AxisOrder level_of = inverse(order);
  for (const int axis : blocked) {
    const std::int64_t block =
        levels[level_of[sizes.size()]].scalar<std::int32_t>(level_field::dense_size);
    if (block < 1 || shape[axis] % block != 0) {
      fail<ModelError>("blocks of {} do not fill axis {} of {}", block, axis, bracketed(shape));
    }
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }
  Ints places = {0};
  for (std::size_t level = 0; level < levels.size(); ++level) {
    places = descend(places, levels[level], sizes[order[level]], strides[order[level]]);
  }
  if (std::ssize(places) > values.size()) {
    fail<ModelError>("expected {} sparse values, found {}", places.size(), values.size());
  }
  const ir::RunCopier copier(values, dense);
  for (std::int64_t i = 0; i < std::ssize(places); ++i) {
    copier.copy(i, places[i]);
  }
  return dense;
}

}  // namespace offramp::tflite
