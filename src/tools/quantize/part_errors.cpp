#include "tools/quantize/part_errors.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace offramp::quantizer {
namespace {

constexpr std::int64_t least_slice_size = 64;
/// How far the root mean squares in one band may differ. A band counts if its peak comes this close
/// to the output's, or to 1, the size of a score.
constexpr double band_width = 16;

}  // namespace

void PartErrors::add(const Value& found, const Value& exact) {
  if (!found.is_tensor() || !exact.is_tensor() || !is_float(exact.tensor().dtype()) ||
      found.tensor().shape() != exact.tensor().shape() || exact.tensor().size() == 0) {
    return;
  }
  const Shape& shape = exact.tensor().shape();
  const std::vector<double> a = to_doubles(found.tensor());
  const std::vector<double> b = to_doubles(exact.tensor());
  const Strides strides = dense_strides(shape);
  const bool is_first = axes_.empty();
  axes_.resize(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<Slice>& slices = axes_[axis];
    const bool is_usable = (is_first || std::ssize(slices) == shape[axis]) &&
                           std::ssize(b) / shape[axis] >= least_slice_size;
    slices.resize(is_usable ? shape[axis] : 0);
    for (std::int64_t i = 0; is_usable && i < std::ssize(b); ++i) {
      if (std::isfinite(b[i])) {
        Slice& slice = slices[i / strides[axis] % shape[axis]];
        const double difference = std::isfinite(a[i]) ? a[i] - b[i] : b[i];
        slice.lost += difference * difference;
        slice.total += b[i] * b[i];
        slice.peak = std::max(slice.peak, std::abs(b[i]));
      }
    }
  }
}

double PartErrors::worst() const {
  double worst = 0;
  for (const std::vector<Slice>& slices : axes_) {
    worst = std::max(worst, slices.empty() ? 0 : worst_band(slices));
  }
  return worst;
}

double PartErrors::worst_band(std::vector<Slice> slices) {
  std::ranges::sort(slices, std::greater(), &Slice::total);
  const double least_peak =
      std::min(std::ranges::max(slices, {}, &Slice::peak).peak, 1.0) / band_width;
  double worst = 0;
  for (auto next = slices.begin(); next != slices.end() && next->total > 0;) {
    const double least_total = next->total / (band_width * band_width);
    Slice band;
    for (; next != slices.end() && next->total >= least_total; ++next) {
      band = {band.lost + next->lost, band.total + next->total, std::max(band.peak, next->peak)};
    }
    worst = std::max(worst, band.peak >= least_peak ? std::sqrt(band.lost / band.total) : 0);
  }
  return worst;
}

}  // namespace offramp::quantizer
