#include "tools/quantize/weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::quantizer {
namespace {

/// Calls `visit(position, channel)` for each element of a row-major tensor.
template <class Visit>
void for_each_element(const Shape& shape, int axis, const Visit& visit) {
  const std::int64_t size = element_count(shape);
  const std::int64_t inner = element_count(std::span(shape).subspan(axis + 1));
  for (std::int64_t position = 0; position < size;) {
    for (std::int64_t channel = 0; channel < shape[axis]; ++channel) {
      for (const std::int64_t end = position + inner; position < end; ++position) {
        visit(position, channel);
      }
    }
  }
}

}  // namespace

RoundedWeights round_weights(const Tensor& weights, int axis, int bits, bool per_channel,
                             std::span<const float> least_scales) {
  const Tensor dense = weights.contiguous();
  const float* reals = dense.data<float>().data();
  const auto levels = static_cast<float>((1 << (bits - 1)) - 1);
  std::vector<float> scales(dense.shape()[axis]);
  for_each_element(dense.shape(), axis, [&](std::int64_t position, std::int64_t channel) {
    scales[channel] = std::max(scales[channel], std::abs(reals[position]));
  });
  for (std::size_t i = 0; i < scales.size(); ++i) {
    // Far above the denormals, even once it is multiplied by an input's scale.
    constexpr float least = 1e-20F;
    scales[i] = std::max({scales[i] / levels, least, least_scales.empty() ? 0 : least_scales[i]});
  }
  if (!per_channel) {
    std::ranges::fill(scales, std::ranges::max(scales));
  }

  const Tensor values(DType::Int8, dense.shape());
  std::int8_t* integers = values.data<std::int8_t>().data();
  double lost = 0;
  double total = std::numeric_limits<double>::min();
  for_each_element(dense.shape(), axis, [&](std::int64_t position, std::int64_t channel) {
    const float steps = std::rint(reals[position] / scales[channel]);
    const double difference = steps * scales[channel] - reals[position];
    integers[position] = static_cast<std::int8_t>(steps);
    lost += difference * difference;
    total += double{reals[position]} * reals[position];
  });
  scales.resize(per_channel ? scales.size() : 1);
  return {values, std::move(scales), std::sqrt(lost / total)};
}

std::vector<float> rounding_bias(const Tensor& weights, int axis, const RoundedWeights& rounded,
                                 std::span<const float> input_means) {
  const AxisOrder order = axis == 0 ? row_major(weights.rank()) : AxisOrder{1, 0};
  const Tensor dense = transposed_view(weights, order).contiguous();
  const Tensor dense_steps = transposed_view(rounded.values, order).contiguous();
  const float* real = dense.data<float>().data();
  const std::int8_t* steps = dense_steps.data<std::int8_t>().data();
  const std::int64_t outputs = dense.shape()[0];
  const std::int64_t inputs = dense.shape()[1];
  const std::int64_t taps = dense.size() / (outputs * inputs);
  const std::int64_t groups = std::ssize(input_means) / inputs;
  std::vector<float> bias(outputs);
  for (std::int64_t output = 0; groups > 0 && output < outputs; ++output) {
    const float scale = rounded.scales[output % rounded.scales.size()];
    for (const float mean : input_means.subspan(output / (outputs / groups) * inputs, inputs)) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        bias[output] += (*steps++ * scale - *real++) * mean;
      }
    }
  }
  return bias;
}

std::vector<float> balance_after_norm(const Tensor& gains, const Tensor& offsets) {
  constexpr double deviations = 3;
  const std::vector<double> gain = to_doubles(gains);
  const std::vector<double> offset = to_doubles(offsets);
  std::vector<double> widths(gain.size());
  for (std::size_t i = 0; i < widths.size(); ++i) {
    widths[i] = deviations * std::abs(gain[i]) + std::abs(offset[i]);
  }
  // Factors stay between a thousandth and one, so that nothing overflows or is divided by zero.
  const double widest = std::max(std::ranges::max(widths), std::numeric_limits<double>::min());
  return transformed<std::vector<float>>(widths, [&](const double width) {
    return static_cast<float>(std::sqrt(std::max(width / widest, 1e-6)));
  });
}

Tensor scale_rows(const Tensor& matrix, std::span<const float> factors) {
  const Tensor scaled = matrix.clone();
  float* reals = scaled.data<float>().data();
  for_each_element(scaled.shape(), 0, [&](std::int64_t position, std::int64_t row) {
    reals[position] *= factors[row];
  });
  return scaled;
}

bool is_finite(const Tensor& floats) {
  const Tensor dense = cast(floats, DType::Float32).contiguous();
  return std::ranges::all_of(dense.data<float>(), [](float x) { return std::isfinite(x); });
}

}  // namespace offramp::quantizer
