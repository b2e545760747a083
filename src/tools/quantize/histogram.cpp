#include "tools/quantize/histogram.hpp"

#include <algorithm>
#include <cmath>

namespace offramp::quantizer {

bool Histogram::add(std::span<const float> values) {
  Range seen = extremes_;
  bool is_finite = true;
  for (const float value : values) {
    seen = {std::min(seen.low, value), std::max(seen.high, value)};
    is_finite &= std::isfinite(value);
  }
  if (!is_finite || seen.low == seen.high) {
    return is_finite;
  }
  extremes_ = seen;
  widen_to(std::max(-seen.low, seen.high));
  const double bins_per_unit = 1 / bin_width_;
  for (const float value : values) {
    const auto bin = static_cast<int>(value * bins_per_unit + bins / 2.0);
    counts_[std::min(bin, bins - 1)] += value != 0 ? 1 : 0;
  }
  return true;
}

void Histogram::widen_to(double magnitude) {
  if (bin_width_ == 0) {
    bin_width_ = std::ldexp(2.0 / bins, std::ilogb(magnitude) + 1);
  }
  while (bin_width_ * bins / 2 <= magnitude) {
    std::vector<std::int64_t> merged(bins);
    for (int bin = 0; bin < bins; ++bin) {
      merged[bins / 4 + bin / 2] += counts_[bin];
    }
    counts_ = std::move(merged);
    bin_width_ *= 2;
  }
}

double Histogram::squared_error(const Range& range) const {
  const double step = (double{range.high} - range.low) / 255;
  double error = 0;
  for (int bin = 0; bin < bins; ++bin) {
    const double center = (bin + 0.5 - bins / 2.0) * bin_width_;
    const double clipped = center - std::clamp<double>(center, range.low, range.high);
    error += static_cast<double>(counts_[bin]) * (step * step / 12 + clipped * clipped);
  }
  return error;
}

Range Histogram::best_range() const {
  // Each end is drawn in by steps of 2% while the other stays; a second round hardly moves them.
  constexpr float shrink = 0.98F;
  constexpr int most_steps = 200;
  Range best = extremes_;
  double least = squared_error(best);
  for (float Range::* const end : {&Range::high, &Range::low, &Range::high}) {
    Range tried = best;
    for (int step = 0; step < most_steps; ++step) {
      tried.*end *= shrink;
      const double error = squared_error(tried);
      if (error >= least) {
        break;
      }
      least = error;
      best = tried;
    }
  }
  return best;
}

}  // namespace offramp::quantizer
