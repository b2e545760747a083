#include "tools/quantize/channel_means.hpp"

#include <numeric>

#include "support/ranges.hpp"

namespace offramp::quantizer {

void ChannelMeans::add(const Tensor& value) {
  if (value.size() == 0) {
    return;
  }
  const std::int64_t channels = value.shape()[1];
  const std::int64_t planes = value.shape()[0] * channels;
  const std::int64_t plane_size = value.size() / planes;
  sums_.resize(channels);
  const float* elements = value.data<float>().data();
  for (std::int64_t plane = 0; plane < planes; ++plane, elements += plane_size) {
    sums_[plane % channels] += std::accumulate(elements, elements + plane_size, 0.0);
  }
  count_ += static_cast<double>(value.shape()[0] * plane_size);
}

std::vector<float> ChannelMeans::means() const {
  return transformed<std::vector<float>>(sums_, [&](double sum) { return sum / count_; });
}

}  // namespace offramp::quantizer
