#include "ir/ops/pool.hpp"

#include <array>
#include <limits>

#include "ir/ops/arithmetic.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// For each window, the number of taps that its average divides by.
std::vector<double> tap_counts(const Pool& pool, const Bindings& bindings, Shape input,
                               const Shape& output) {
  const Window& window = pool.window;
  Shape before = bindings(window.pads_before);
  for (int axis = 0; pool.count_padding && axis < window.rank(); ++axis) {
    input[axis] += before[axis] + bindings(window.pads_after[axis]);
    before[axis] = 0;
  }
  element_count(input);  // Refuses a padded size that overflows.
  std::vector<double> counts(element_count(output));
  Shape tap(window.rank(), 0);
  do {
    const std::vector<std::int64_t> sources = window.positions(tap, before, input, output);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      counts[i] += sources[i] >= 0 ? 1 : 0;
    }
  } while (next_index(tap, window.kernel));
  return counts;
}

/// Calls `visit` with the output and input position of every tap that meets data.
template <class Visit>
void for_each_tap(const Evaluation& evaluation, const Window& window, Visit visit) {
  const Shape& input = strided_input(evaluation, 0).shape();
  const Shape output = evaluation.output_shape();
  if (element_count(input) == 0 || element_count(output) == 0) {
    return;
  }
  const Shape before = evaluation.bindings()(window.pads_before);
  const std::int64_t plane_size = size_from(input, 2);
  Shape tap(window.rank(), 0);
  do {
    const std::vector<std::int64_t> sources =
        window.positions(tap, before, spatial_axes(input), spatial_axes(output));
    for (std::int64_t plane = 0; plane < input[0] * input[1]; ++plane) {
      for (std::int64_t i = 0; i < std::ssize(sources); ++i) {
        if (sources[i] >= 0) {
          visit((plane * std::ssize(sources)) + i, (plane * plane_size) + sources[i]);
        }
      }
    }
  } while (next_index(tap, window.kernel));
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

void Pool::fields(Fields& fields) const {
  fields("kind", kind);
  window.fields(fields);
  fields("ceil_mode", ceil_mode)("count_padding", count_padding);
}

Types Pool::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_number(x, "the input");
  Dims shape = window.output_sizes(inference, x, ceil_mode);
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
