#pragma once

#include <vector>

#include "offramp/value.hpp"

namespace offramp::quantizer {

/// The relative errors of the parts of a float output, over any number of runs. One root mean
/// square would let a detector's box coordinates swamp its scores.
///
/// Along each axis, the slices are put into bands by their root mean squares, and each band is a
/// part. A band of nothing but small values, such as the scores of classes that never occur, is
/// none.
class PartErrors {
 public:
  void add(const Value& found, const Value& exact);
  /// Zero if there are no parts.
  double worst() const;

 private:
  /// Sums of squares, and the largest exact magnitude.
  struct Slice {
    double lost = 0;
    double total = 0;
    double peak = 0;
  };

  static double worst_band(std::vector<Slice> slices);

  /// Empty for an axis whose size changes, or whose slices are too small to judge.
  std::vector<std::vector<Slice>> axes_;
};

}  // namespace offramp::quantizer
