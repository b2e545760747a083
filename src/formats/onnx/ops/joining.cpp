#include "formats/onnx/ops/joining.hpp"

#include <algorithm>

namespace offramp::onnx {
namespace {

/// The size along `other` that the parts have, not counting those that are empty along `axis`.
Dim size_of_filled_parts(const Wires& parts, int axis, int other) {
  for (const Wire part : parts) {
    if (part.size(axis).lower_bound() > 0) {
      return part.size(other);
    }
  }
  for (const Wire part : parts) {
    if (part.size(axis) != 0 && part.size(other).is_constant() && part.size(other) != 0) {
      return part.size(other);
    }
  }
  // Beyond a few parts, that choice would be an expression as long as the list.
  Dim size = parts.back().size(other);
  for (std::size_t i = std::min<std::size_t>(parts.size(), 8); i-- > 0;) {
    size = select(is_less(0, parts[i].size(axis)), parts[i].size(other), size);
  }
  return size;
}

void fit_empty_parts(Node& node, Wires& parts, int axis) {
  const int rank = parts.front().rank();
  if (!std::ranges::all_of(parts, [&](Wire part) { return part.rank() == rank; })) {
    return;
  }
  Dims shape(rank);
  for (int other = 0; other < rank; ++other) {
    shape[other] = other == axis ? 0 : size_of_filled_parts(parts, axis, other);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    shape[axis] = parts[i].size(axis);
    if (shape[axis].lower_bound() <= 0 && shape != parts[i].shape()) {
      const Dim is_filled = is_less(0, shape[axis]);
      for (int other = 0; other < rank; ++other) {
        node.require_equal(select(is_filled, parts[i].size(other), shape[other]), shape[other],
                           fmt::format("axis {} of input {}", other, i));
      }
      parts[i] = parts[i].reshape(shape);
    }
  }
}

}  // namespace

Wire join_parts(Node& node, Wires parts, std::int64_t axis) {
  node.require_at_least(std::ssize(parts), 1, "the number of inputs");
  // Older PyTorch exports join an empty vector to tensors of any rank.
  const auto is_placeholder = [](Wire part) { return part.shape() == Dims{0}; };
  if (!std::ranges::all_of(parts, is_placeholder)) {
    std::erase_if(parts, is_placeholder);
  }
  fit_empty_parts(node, parts, parts.front().axis(axis));
  return concat(parts, axis);
}

}  // namespace offramp::onnx
