#include "tensor/shape.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "support/fail.hpp"

namespace offramp {

AxisOrder row_major(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last(int rank) {
  AxisOrder order = row_major(rank);
  if (rank > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return order;
}

std::int64_t element_count(std::span<const std::int64_t> shape) {
  // Zeros are set aside so that the strides of an empty tensor cannot overflow either.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) {
      fail<ModelError>("shape {} has a negative size", bracketed(shape));
    }
    empty = empty || size == 0;
    if (size > 0 && __builtin_mul_overflow(count, size, &count)) {
      fail<ModelError>("the element count of shape {} overflows 64 bits", bracketed(shape));
    }
  }
  return empty ? 0 : count;
}

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

Strides dense_strides(const Shape& shape, const AxisOrder& order) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<std::int64_t>(shape[order[i]], 1);
  }
  return strides;
}

bool is_dense(const Shape& shape, const Strides& strides, const AxisOrder& order) {
  bool dense = true;
  std::int64_t expected = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    const std::int64_t size = shape[order[i]];
    if (size == 0) {
      return true;
    }
    dense = dense && (size == 1 || strides[order[i]] == expected);
    expected *= size;
  }
  return dense;
}

AxisOrder order_of(const Shape& shape, const Strides& strides) {
  // Axes that take no room say nothing about the layout; they keep their places.
  AxisOrder order = row_major(static_cast<int>(shape.size()));
  AxisOrder places;
  for (const int axis : order) {
    if (shape[axis] > 1 && strides[axis] != 0) {
      places.push_back(axis);
    }
  }
  AxisOrder sorted = places;
  std::ranges::sort(sorted, [&](int a, int b) {
    return std::pair(std::abs(strides[a]), b) > std::pair(std::abs(strides[b]), a);
  });
  for (std::size_t i = 0; i < places.size(); ++i) {
    order[places[i]] = sorted[i];
  }
  return order;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size(), 0);
  const std::size_t lead = target.size() - shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    result[lead + axis] = shape[axis] == target[lead + axis] ? strides[axis] : 0;
  }
  return result;
}

std::optional<Strides> reshape_strides(const Shape& shape, const Strides& strides,
                                       const Shape& target) {
  if (element_count(shape) == 0) {
    return dense_strides(target);
  }
  // After coalescing, every run is maximal, so each target axis must lie inside a single run.
  Shape runs = shape;
  Strides run_strides = strides;
  coalesce_axes(runs, {&run_strides, 1});

  Strides result(target.size());
  std::size_t run = runs.size() - 1;
  std::int64_t covered = 1;
  for (std::size_t axis = target.size(); axis-- > 0;) {
    if (covered == runs[run] && run > 0 && target[axis] > 1) {
      --run;
      covered = 1;
    }
    result[axis] = run_strides[run] * covered;
    covered *= target[axis];
    if (runs[run] % covered != 0) {
      return std::nullopt;
    }
  }
  return result;
}

void coalesce_axes(Shape& shape, std::span<Strides> operands) {
  std::size_t kept = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      continue;
    }
    const auto continues = [&](const Strides& strides) {
      return strides[kept - 1] == strides[axis] * shape[axis];
    };
    if (kept > 0 && std::ranges::all_of(operands, continues)) {
      shape[kept - 1] *= shape[axis];
    } else {
      shape[kept++] = shape[axis];
    }
    for (Strides& strides : operands) {
      strides[kept - 1] = strides[axis];
    }
  }
  shape.resize(kept);
  shape.resize(std::max<std::size_t>(kept, 1), 1);
  for (Strides& strides : operands) {
    strides.resize(kept);
    strides.resize(shape.size(), 1);
  }
}

bool next_index(std::span<std::int64_t> index, std::span<const std::int64_t> shape) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) {
      return true;
    }
    index[axis] = 0;
  }
  return false;
}

std::int64_t offset_of(std::span<const std::int64_t> index, std::span<const std::int64_t> strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

AxisOrder inverse(const AxisOrder& order) {
  AxisOrder result(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    result[order[i]] = static_cast<int>(i);
  }
  return result;
}

}  // namespace offramp
