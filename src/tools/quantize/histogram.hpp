#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace offramp::quantizer {

/// It always holds zero.
struct Range {
  float low = 0;
  float high = 0;
};

/// The distribution of a value over any number of runs, in constant memory.
class Histogram {
 public:
  /// Returns false, having counted nothing, if an element is not finite.
  bool add(std::span<const float> values);

  Range extremes() const { return extremes_; }
  /// The range whose 256 levels give the least squared error, from rounding and from clipping.
  Range best_range() const;

 private:
  /// Half of them lie on either side of zero.
  static constexpr int bins = 4096;

  void widen_to(double magnitude);
  double squared_error(const Range& range) const;

  Range extremes_;
  /// A power of two; zero until there is something to count.
  double bin_width_ = 0;
  /// Zeros are exact in every range, and are not counted.
  std::vector<std::int64_t> counts_ = std::vector<std::int64_t>(bins);
};

}  // namespace offramp::quantizer
