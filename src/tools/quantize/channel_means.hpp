#pragma once

#include <vector>

#include "offramp/tensor.hpp"

namespace offramp::quantizer {

/// The mean of each index of a float value's second axis, over any number of runs.
class ChannelMeans {
 public:
  void add(const Tensor& value);
  /// Empty if there were no elements.
  std::vector<float> means() const;

 private:
  std::vector<double> sums_;
  double count_ = 0;
};

}  // namespace offramp::quantizer
