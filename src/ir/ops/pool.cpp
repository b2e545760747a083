#include "ir/ops/pool.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "ir/ops/arithmetic.hpp"
#include "ir/ops/support.hpp"
#include "support/checked.hpp"

namespace offramp::ir {
namespace {

/// The taps of one window that fall within bounds: along each axis, the first position and the
/// count.
struct Taps {
  Shape first;
  Shape counts;
};

/// Bounds are inclusive below and exclusive above.
Taps taps_within(const Window& window, const Shape& before, const Shape& index, const Shape& low,
                 const Shape& high) {
  Taps taps;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const std::int64_t start = (index[axis] * window.strides[axis]) - before[axis];
    const std::int64_t step = window.dilations[axis];
    const auto taps_before = [&](std::int64_t bound) {
      return std::min(divide_up(std::max<std::int64_t>(bound - start, 0), step),
                      window.kernel[axis]);
    };
    taps.counts.push_back(taps_before(high[axis]) - taps_before(low[axis]));
    taps.first.push_back(taps.counts.back() > 0 ? start + (taps_before(low[axis]) * step) : 0);
  }
  return taps;
}

/// For each window, the number of taps that its average divides by.
std::vector<double> tap_counts(const Pool& pool, const Bindings& bindings, Shape high,
                               const Shape& output) {
  const Shape before = bindings(pool.window.pads_before);
  Shape low(high.size(), 0);
  for (int axis = 0; pool.count_padding && axis < pool.window.rank(); ++axis) {
    low[axis] = -before[axis];
    high[axis] += bindings(pool.padding_after(axis, high[axis]));
  }
  std::vector<double> counts;
  Shape index(output.size(), 0);
  do {
    counts.push_back(
        count_elements(to_dims(taps_within(pool.window, before, index, low, high).counts)));
  } while (next_index(index, output));
  return counts;
}

/// The row-major positions of `taps` in a plane of shape `input`.
std::vector<std::int64_t> positions_of(const Taps& taps, const Window& window, const Shape& input) {
  std::vector<std::int64_t> positions(element_count(taps.counts));
  Shape tap(input.size(), 0);
  for (std::int64_t& position : positions) {
    for (int axis = 0; axis < window.rank(); ++axis) {
      position = (position * input[axis]) + taps.first[axis] + (tap[axis] * window.dilations[axis]);
    }
    next_index(tap, taps.counts);
  }
  return positions;
}

/// Calls `visit` with the output and input position of every tap that meets data.
template <class Visit>
void for_each_tap(const Evaluation& evaluation, const Window& window, Visit visit) {
  const Tensor& x = strided_input(evaluation, 0);
  if (x.size() == 0 || element_count(evaluation.output_shape()) == 0) {
    return;
  }
  const Shape input = spatial_axes(x.shape());
  const Shape output = spatial_axes(evaluation.output_shape());
  const Shape before = evaluation.bindings()(window.pads_before);
  const std::int64_t input_plane = element_count(input);
  const std::int64_t output_plane = element_count(output);
  const std::int64_t planes = x.size() / input_plane;
  const Shape origin(window.rank(), 0);
  Shape index = origin;
  for (std::int64_t target = 0; target < output_plane; ++target, next_index(index, output)) {
    const std::vector<std::int64_t> sources =
        positions_of(taps_within(window, before, index, origin, input), window, input);
    for (std::int64_t plane = 0; plane < planes; ++plane) {
      for (const std::int64_t source : sources) {
        visit((plane * output_plane) + target, (plane * input_plane) + source);
      }
    }
  }
}

double lowest_value(DType dtype) {
  if (is_float(dtype)) {
    return -std::numeric_limits<double>::infinity();
  }
  return is_signed_integer(dtype) ? -static_cast<double>(1ULL << (bit_width(dtype) - 1)) : 0;
}

}  // namespace

std::string_view to_string(PoolKind kind) {
  constexpr auto names = std::to_array<std::string_view>({"Max", "Average", "Sum"});
  return names[static_cast<std::size_t>(kind)];
}

Dim Pool::padding_after(int axis, const Dim& size) const {
  const Dim missing = Dim(window.extent(axis)) - window.pads_before[axis] - size;
  return ceil_mode ? window.pads_after[axis] : max(window.pads_after[axis], missing);
}

void Pool::fields(Fields& fields) const {
  fields("kind", kind);
  window.fields(fields);
  fields("ceil_mode", ceil_mode)("count_padding", count_padding);
}

Types Pool::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_number(x, "the input");
  Dims shape = window.output_sizes(inference, x,
                                   ceil_mode ? Window::Overhang::Last : Window::Overhang::First);
  shape.insert(shape.begin(), {x.shape[0], x.shape[1]});
  return {{x.dtype, shape}};
}

void Pool::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  const std::vector<double> values = to_doubles(x);
  const BinaryKind combine = kind == PoolKind::Max ? BinaryKind::Max : BinaryKind::Add;
  std::vector<double> result(element_count(evaluation.output_shape()),
                             kind == PoolKind::Max ? lowest_value(x.dtype()) : 0);
  for_each_tap(evaluation, window, [&](std::int64_t target, std::int64_t source) {
    result[target] = apply(combine, result[target], values[source]);
  });
  if (kind == PoolKind::Average && !result.empty()) {
    const std::vector<double> counts =
        tap_counts(*this, evaluation.bindings(), spatial_axes(x.shape()),
                   spatial_axes(evaluation.output_shape()));
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double count = counts[i % counts.size()];
      result[i] = count > 0 ? result[i] / count : 0;
    }
  }
  evaluation.set_output(0, std::span<const double>(result));
}

double Pool::flops(const Types& /*inputs*/, const Types& outputs) const {
  return count_elements(outputs[0].shape) * count_elements(to_dims(window.kernel));
}

void ArgPool::fields(Fields& fields) const {
  window.fields(fields);
  fields("ceil_mode", ceil_mode);
}

Types ArgPool::infer(Inference& inference) const {
  return {{DType::Int64, Pool{PoolKind::Max, window, ceil_mode}.infer(inference).front().shape}};
}

void ArgPool::evaluate(Evaluation& evaluation) const {
  const std::vector<double> values = doubles_of(evaluation, 0);
  std::vector<std::int64_t> best(element_count(evaluation.output_shape()), -1);
  for_each_tap(evaluation, window, [&](std::int64_t target, std::int64_t source) {
    if (best[target] < 0 || values[source] > values[best[target]]) {
      best[target] = source;
    }
  });
  evaluation.set_output(0, std::span<const std::int64_t>(best));
}

}  // namespace offramp::ir
