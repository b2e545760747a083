#pragma once

#include "backends/cpu/kernels/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Neighbouring outputs computed together. With the weights of a row of up to seven taps and one
/// input, they fill 16 registers.
inline constexpr int depthwise_run = 7;

/// Inside: every input and output of the run exists, so nothing is checked.
enum class RunKind : std::uint8_t { Inside, AtEdge, LastChannels };

/// The sums of one run of outputs, for one vector of channels. `taps` and `step` of zero mean a
/// window that is known only at run time.
template <class V, int taps, int step, RunKind kind>
struct DepthwiseRun {
  static HWY_INLINE Index remaining(const DepthwiseRow& row, Index channel) {
    return kind == RunKind::LastChannels ? row.channels - channel : V::lanes;
  }

  static HWY_INLINE bool exists(const DepthwiseRow& row, Index x) {
    return kind == RunKind::Inside ||
           static_cast<std::uint64_t>(x) < static_cast<std::uint64_t>(row.input_width);
  }

  /// Loads each input once, for all the outputs that need it.
  HWY_INLINE void add_fixed_window(const DepthwiseRow& row, DepthwiseRow::Source source,
                                   Index first_x, Index channel) {
    V weights[taps];
    OFFRAMP_UNROLL
    for (int tap = 0; tap < taps; ++tap) {
      weights[tap] = V::load(source.weights + tap * row.weight_stride + channel);
    }
    Index offset = first_x * row.input_stride + channel;
    OFFRAMP_UNROLL
    for (int x = 0; x < (depthwise_run - 1) * step + taps; ++x, offset += row.input_stride) {
      if (exists(row, first_x + x)) {
        const V input = load_up_to<V>(source.pixels + offset, remaining(row, channel));
        OFFRAMP_UNROLL
        for (int i = 0; i < depthwise_run; ++i) {
          if (const int tap = x - i * step; tap >= 0 && tap < taps) {
            sums[i] = mul_add(input, weights[tap], sums[i]);
          }
        }
      }
    }
  }

  HWY_INLINE void add_any_window(const DepthwiseRow& row, DepthwiseRow::Source source,
                                 Index first_x, Index channel) {
    for (Index tap = 0; tap < row.taps; ++tap) {
      const V weight = V::load(source.weights + tap * row.weight_stride + channel);
      OFFRAMP_UNROLL
      for (int i = 0; i < depthwise_run; ++i) {
        if (const Index x = first_x + i * row.step + tap * row.dilation; exists(row, x)) {
          const float* input = source.pixels + x * row.input_stride + channel;
          sums[i] = mul_add(load_up_to<V>(input, remaining(row, channel)), weight, sums[i]);
        }
      }
    }
  }

  HWY_INLINE void compute(const DepthwiseRow& row, Index out_x, Index channel) {
    const Index lanes = remaining(row, channel);
    const V bias = load_bias<V>(row.finish, channel, lanes);
    OFFRAMP_UNROLL
    for (int i = 0; i < depthwise_run; ++i) {
      sums[i] = bias;
    }
    const Index first_x = out_x * row.step - row.padding;
    for (Index s = 0; s < row.source_count; ++s) {
      if constexpr (taps > 0) {
        add_fixed_window(row, row.sources[s], first_x, channel);
      } else {
        add_any_window(row, row.sources[s], first_x, channel);
      }
    }
    OFFRAMP_UNROLL
    for (int i = 0; i < depthwise_run; ++i) {
      if (const Index x = out_x + i; kind == RunKind::Inside || x < row.output_width) {
        store_up_to(finished(sums[i], row.finish, x, channel, lanes),
                    row.out + x * row.output_stride + channel, lanes);
      }
    }
  }

  V sums[depthwise_run];
};

template <class V, int taps, int step, RunKind kind>
HWY_NOINLINE void depthwise_channels(const DepthwiseRow& shared, Index x, Index begin, Index end) {
  const DepthwiseRow row = shared;  // A copy, which the stores cannot alias.
  for (Index channel = begin; channel < end; channel += V::lanes) {
    DepthwiseRun<V, taps, step, kind> run;
    run.compute(row, x, channel);
  }
}

template <class V, int taps, int step>
void depthwise_runs(const DepthwiseRow& row) {
  const Index whole = row.channels / V::lanes * V::lanes;
  const Index span = (depthwise_run - 1) * row.step + (row.taps - 1) * row.dilation + 1;
  for (Index x = 0; x < row.output_width; x += depthwise_run) {
    const Index first = x * row.step - row.padding;
    if (first >= 0 && first + span <= row.input_width && x + depthwise_run <= row.output_width) {
      depthwise_channels<V, taps, step, RunKind::Inside>(row, x, 0, whole);
    } else {
      depthwise_channels<V, taps, step, RunKind::AtEdge>(row, x, 0, whole);
    }
    if (whole < row.channels) {
      depthwise_channels<V, 0, 0, RunKind::LastChannels>(row, x, whole, row.channels);
    }
  }
}

template <class V>
void depthwise_row(const DepthwiseRow& row) {
  const Index step = row.dilation == 1 ? row.step : 0;
  if (row.taps == 3 && step == 1) {
    depthwise_runs<V, 3, 1>(row);
  } else if (row.taps == 3 && step == 2) {
    depthwise_runs<V, 3, 2>(row);
  } else if (row.taps == 5 && step == 1) {
    depthwise_runs<V, 5, 1>(row);
  } else if (row.taps == 5 && step == 2) {
    depthwise_runs<V, 5, 2>(row);
  } else if (row.taps == 7 && step == 1) {
    depthwise_runs<V, 7, 1>(row);
  } else {
    depthwise_runs<V, 0, 0>(row);
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
