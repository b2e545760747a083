#pragma once

#include <span>
#include <vector>

#include "offramp/quantize.hpp"

namespace offramp::quantizer {

/// Int8 weights whose zero points are all zero.
struct RoundedWeights {
  Tensor values;
  /// One for each channel, or one for all.
  std::vector<float> scales;
  /// Relative, as in the report.
  double error = 0;
};

/// The channels lie along `axis`. If `least_scales` is given, it has one for each of them.
RoundedWeights round_weights(const Tensor& weights, int axis, int bits, bool per_channel,
                             std::span<const float> least_scales = {});

/// What the rounding of a Conv's or a Gemm's weights adds to each output channel on average, given
/// the mean of each input channel.
std::vector<float> rounding_bias(const Tensor& weights, int axis, const RoundedWeights& rounded,
                                 std::span<const float> input_means);

/// What to divide each channel of a norm's result by, and multiply its weights by. A few channels
/// are far wider than the rest and would set the range for all; this hands half of that to the
/// weights, as SmoothQuant does, but judges the widths by the norm's own constants.
std::vector<float> balance_after_norm(const Tensor& gains, const Tensor& offsets);

/// The matrix with each row multiplied by its factor.
Tensor scale_rows(const Tensor& matrix, std::span<const float> factors);

bool is_finite(const Tensor& floats);

}  // namespace offramp::quantizer
