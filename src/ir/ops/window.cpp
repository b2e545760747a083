#include "ir/ops/window.hpp"

#include <limits>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// Keeps products of two such numbers, as in `extent`, far from overflow.
constexpr std::int64_t largest_step = std::numeric_limits<std::int32_t>::max();

void require_steps(const Shape& values, int count, std::string_view subject) {
  require_count(values.size(), count, subject);
  for (const std::int64_t value : values) {
    if (value < 1 || value > largest_step) {
      fail<ModelError>("expected {} between 1 and {}, found {}", subject, largest_step,
                       bracketed(values));
    }
  }
}

}  // namespace

void Window::fields(Fields& fields) const {
  fields("kernel", kernel)("strides", strides)("dilations", dilations);
  fields("pads_before", pads_before)("pads_after", pads_after);
}

void Window::check(int spatial_rank) const {
  require_steps(kernel, spatial_rank, "kernel sizes");
  require_steps(strides, spatial_rank, "strides");
  require_steps(dilations, spatial_rank, "dilations");
  require_count(pads_before.size(), spatial_rank, "leading pads");
  require_count(pads_after.size(), spatial_rank, "trailing pads");
}

Dims Window::output_sizes(Inference& inference, const Type& x, Overhang overhang) const {
  require_min_rank(x, 3, "the input");
  check(x.rank() - 2);
  Dims sizes;
  for (int axis = 0; axis < rank(); ++axis) {
    inference.require_at_least(pads_before[axis], 0, "the padding");
    inference.require_at_least(pads_after[axis], 0, "the padding");
    const Dim data_end = pads_before[axis] + x.shape[axis + 2];
    const Dim padded = data_end + pads_after[axis];
    const Dim room = padded - extent(axis);
    // Where the padding leaves one position to fill, only an empty input would overhang.
    const bool first_overhangs =
        overhang == Overhang::First && strides[axis] > 1 &&
        (pads_before[axis] + pads_after[axis]).lower_bound() + 1 < extent(axis);
    const std::int64_t spare = overhang == Overhang::Last ? strides[axis] - 1
                               : first_overhangs ? std::min(strides[axis], extent(axis)) - 1
                                                 : 0;
    inference.require_at_least(padded, extent(axis) - spare,
                               fmt::format("axis {} of the input, with its padding,", axis + 2));
    if (overhang == Overhang::Last) {
      sizes.push_back(min(ceil_div(room, strides[axis]) + 1, ceil_div(data_end, strides[axis])));
    } else {
      sizes.push_back(floor_div(first_overhangs ? max(room, 0) : room, strides[axis]) + 1);
    }
  }
  return sizes;
}

std::vector<std::int64_t> Window::positions(const Shape& tap, const Shape& before,
                                            const Shape& input, const Shape& output) const {
  std::vector<std::int64_t> result = {0};
  for (int axis = 0; axis < rank(); ++axis) {
    std::vector<std::int64_t> longer;
    longer.reserve(result.size() * output[axis]);
    for (const std::int64_t outer : result) {
      for (std::int64_t o = 0; o < output[axis]; ++o) {
        const std::int64_t i = (o * strides[axis]) - before[axis] + (tap[axis] * dilations[axis]);
        const bool inside = outer >= 0 && i >= 0 && i < input[axis];
        longer.push_back(inside ? (outer * input[axis]) + i : -1);
      }
    }
    result = std::move(longer);
  }
  return result;
}

}  // namespace offramp::ir
