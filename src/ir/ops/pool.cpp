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
  if (element_count(evaluation.output_shape()) == 0) {
    evaluation.allocate_output();
    return;
  }
  const Shape input = spatial_axes(x.shape());
  const Shape output = spatial_axes(evaluation.output_shape());
  const Shape before = evaluation.bindings()(window.pads_before);
  const std::int64_t planes = size_between(x.shape(), 0, 2);
  const std::int64_t input_plane = element_count(input);
  const std::vector<double> values = to_doubles(x);
  const BinaryKind combine = kind == PoolKind::Max ? BinaryKind::Max : BinaryKind::Add;
  std::vector<double> result(planes * element_count(output),
                             kind == PoolKind::Max ? lowest_value(x.dtype()) : 0);
  Shape tap(window.rank(), 0);
  do {
    const std::vector<std::int64_t> sources = window.positions(tap, before, input, output);
    double* total = result.data();
    for (std::int64_t plane = 0; plane < planes; ++plane) {
      for (const std::int64_t source : sources) {
        if (source >= 0) {
          *total = apply(combine, *total, values[(plane * input_plane) + source]);
        }
        ++total;
      }
    }
  } while (next_index(tap, window.kernel));
  if (kind == PoolKind::Average) {
    const std::vector<double> counts = tap_counts(*this, evaluation.bindings(), input, output);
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

}  // namespace offramp::ir
