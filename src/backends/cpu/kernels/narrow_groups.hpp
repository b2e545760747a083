#pragma once

#include "backends/cpu/kernels/depthwise.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Several groups share a vector. The lanes of each get one of its input channels, and the weights
/// that its outputs give that channel.
template <class V, int groups>
struct SharedChannels {
  static constexpr int size = V::lanes / groups;

  HWY_INLINE V input(const float* from) const {
    V value = V::all(from[0]);
    OFFRAMP_UNROLL
    for (int group = 1; group < groups; ++group) {
      value = select(V::first(group * size), value, V::all(from[group * size]));
    }
    return value;
  }

  HWY_INLINE V weights(const float* from) const {
    V value = V::load(from);
    OFFRAMP_UNROLL
    for (int group = 1; group < groups; ++group) {
      value = select(V::first(group * size), value, V::load(from + group * (group_stride - size)));
    }
    return value;
  }

  Index group_stride;
};

/// Like `depthwise_fixed`, with a pass over the window for each input channel of a group.
template <class V, int groups, int step>
void narrow_groups_fixed(const DepthwiseRow& shared, Index group_stride) {
  using Loader = SharedChannels<V, groups>;
  const DepthwiseRow row = shared;  // A copy, which the stores cannot alias.
  for (Index start = 0; start < row.output_width; start += narrow_group_run) {
    const Index x = std::min(start, row.output_width - narrow_group_run);
    const Index first = x * step - row.padding;
    for (Index done = 0; done < row.channels; done += V::lanes) {
      const Index channel = std::min(done, row.channels - V::lanes);
      DepthwiseRun<V, narrow_group_run> run;
      run.start(load_bias<V>(row.finish, channel, V::lanes));
      for (const DepthwiseRow::Source& source : row.sources) {
        const float* input = source.pixels + (first * row.input_stride + channel);
        const float* weights = source.weights + channel / Loader::size * group_stride;
        for (int i = 0; i < Loader::size; ++i) {
          run.template add_row<3, step>(row, input + i, weights + i * V::lanes, first,
                                        Loader{group_stride});
        }
      }
      run.finish(row, x, channel);
    }
  }
}

template <class V, int groups = 1>
void narrow_groups_row(const DepthwiseRow& row, Index group_size, Index group_stride) {
  if (group_size * groups == V::lanes) {
    (row.step == 1 ? narrow_groups_fixed<V, groups, 1>
                   : narrow_groups_fixed<V, groups, 2>)(row, group_stride);
  } else if constexpr (V::lanes / groups > min_narrow_group) {
    narrow_groups_row<V, 2 * groups>(row, group_size, group_stride);
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
