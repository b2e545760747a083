#pragma once

#include "backends/cpu/kernels/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Each lane has a channel of its own.
template <class V>
struct OwnChannels {
  HWY_INLINE V input(const float* from) const { return V::load(from); }
  HWY_INLINE V weights(const float* from) const { return V::load(from); }
};

/// The same, for fewer channels than lanes.
template <class V>
struct FewChannels : OwnChannels<V> {
  HWY_INLINE V input(const float* from) const { return V::load_first(from, count); }

  Index count;
};

/// The sums of a run of neighbouring outputs, for one vector of channels.
template <class V, int length>
struct DepthwiseRun {
  HWY_INLINE void start(V bias) {
    OFFRAMP_UNROLL
    for (int i = 0; i < length; ++i) {
      sums[i] = bias;
    }
  }

  /// Loads each input once, for all the outputs that need it. `first` is the position of `input`
  /// in its row, of which only the `taps / 2` inputs at either end of the run may fall outside.
  template <int taps, int step, class Loader = OwnChannels<V>>
  HWY_INLINE void add_row(const DepthwiseRow& row, const float* input, const float* weight,
                          Index first, const Loader& loader = {}) {
    constexpr int span = (length - 1) * step + taps;
    V weights[taps];
    OFFRAMP_UNROLL
    for (int tap = 0; tap < taps; ++tap, weight += row.weight_stride) {
      weights[tap] = loader.weights(weight);
    }
    OFFRAMP_UNROLL
    for (int x = 0; x < span; ++x, input += row.input_stride) {
      if ((x >= taps / 2 || first + x >= 0) &&
          (x < span - taps / 2 || first + x < row.input_width)) {
        add_input<taps, step>(x, loader.input(input), weights);
      }
    }
  }

  template <int taps, int step>
  HWY_INLINE void add_input(int x, V value, const V (&weights)[taps]) {
    OFFRAMP_UNROLL
    for (int i = 0; i < length; ++i) {
      if (const int tap = x - i * step; tap >= 0 && tap < taps) {
        sums[i] = mul_add(value, weights[tap], sums[i]);
      }
    }
  }

  /// For any window, and for `channels` that need not fill the vector.
  HWY_INLINE void add_any_row(const DepthwiseRow& row, const float* pixels, const float* weight,
                              Index first, Index channels) {
    for (Index tap = 0; tap < row.taps; ++tap, weight += row.weight_stride) {
      const V factor = V::load(weight);
      Index x = first + tap * row.dilation;
      OFFRAMP_UNROLL
      for (int i = 0; i < length; ++i, x += row.step) {
        if (x >= 0 && x < row.input_width) {
          sums[i] =
              mul_add(load_up_to<V>(pixels + x * row.input_stride, channels), factor, sums[i]);
        }
      }
    }
  }

  /// For a whole run of whole vectors.
  HWY_INLINE void finish(const DepthwiseRow& row, Index x, Index channel) {
    const Finish& finish = row.finish;
    if (finish.residual != nullptr) {
      OFFRAMP_UNROLL
      for (int i = 0; i < length; ++i) {
        sums[i] = sums[i] + V::load(finish.residual + (x + i) * finish.residual_stride + channel);
      }
    }
    if (finish.low > -infinity) {
      OFFRAMP_UNROLL
      for (int i = 0; i < length; ++i) {
        sums[i] = at_least(sums[i], V::all(finish.low));
      }
    }
    if (finish.high < infinity) {
      OFFRAMP_UNROLL
      for (int i = 0; i < length; ++i) {
        sums[i] = at_most(sums[i], V::all(finish.high));
      }
    }
    float* out = row.out + x * row.output_stride + channel;
    OFFRAMP_UNROLL
    for (int i = 0; i < length; ++i, out += row.output_stride) {
      sums[i].store(out);
    }
  }

  V sums[length];
};

/// A run's jumps from pixel to pixel hide from the hardware that whole rows are read in order. This
/// fetches one vector's share of the run after next: of the output, and of the rows that are new.
template <class V, int step, int length>
HWY_INLINE void prefetch_ahead(const DepthwiseRow& row, Index x, Index channel) {
  constexpr int lines = (length * V::lanes + max_lanes - 1) / max_lanes;
  const Index ahead = x + 2 * length;
  const float* out = row.out + ahead * row.output_stride + channel * length;
  OFFRAMP_UNROLL
  for (int line = 0; line < lines; ++line) {
    __builtin_prefetch(out + line * max_lanes);
  }
  for (const DepthwiseRow::Source& source :
       row.sources.last(std::min<std::size_t>(step, row.sources.size()))) {
    const float* in = source.pixels + (ahead * row.input_stride + channel * length) * step;
    OFFRAMP_UNROLL
    for (int line = 0; line < lines * step; ++line) {
      __builtin_prefetch(in + line * max_lanes);
    }
  }
}

/// The last run, and the last vector of channels, overlap those before them rather than hang over
/// the end.
template <class V, int taps, int step, int length>
void depthwise_fixed(const DepthwiseRow& shared) {
  const DepthwiseRow row = shared;  // A copy, which the stores cannot alias.
  for (Index start = 0; start < row.output_width; start += length) {
    const Index x = std::min(start, row.output_width - length);
    const Index first = x * step - row.padding;
    for (Index done = 0; done < row.channels; done += V::lanes) {
      const Index channel = std::min(done, row.channels - V::lanes);
      if (row.prefetch) {
        prefetch_ahead<V, step, length>(row, x, channel);
      }
      DepthwiseRun<V, length> run;
      run.start(load_bias<V>(row.finish, channel, V::lanes));
      for (const DepthwiseRow::Source& source : row.sources) {
        run.template add_row<taps, step>(row, source.pixels + (first * row.input_stride + channel),
                                         source.weights + channel, first);
      }
      run.finish(row, x, channel);
    }
  }
}

/// Whether `DepthwiseRun::add_row` serves every run that lies within the row.
HWY_INLINE bool has_window(const DepthwiseRow& row, int taps, int step) {
  const Index overhang = (row.output_width - 1) * step + taps - row.padding - row.input_width;
  return row.taps == taps && row.step == step && row.dilation == 1 &&
         std::max(row.padding, overhang) <= taps / 2;
}

template <class V>
void depthwise_any(const DepthwiseRow& shared) {
  constexpr int length = 8;
  const DepthwiseRow row = shared;
  const bool is_few_by_three = row.channels < V::lanes && has_window(row, 3, 1);
  for (Index x = 0; x < row.output_width; x += length) {
    for (Index channel = 0; channel < row.channels; channel += V::lanes) {
      const Index remaining = row.channels - channel;
      DepthwiseRun<V, length> run;
      run.start(load_bias<V>(row.finish, channel, remaining));
      for (const DepthwiseRow::Source& source : row.sources) {
        const Index first = x * row.step - row.padding;
        if (is_few_by_three && x + length <= row.output_width) {
          run.template add_row<3, 1>(row, source.pixels + first * row.input_stride, source.weights,
                                     first, FewChannels<V>{{}, remaining});
        } else {
          run.add_any_row(row, source.pixels + channel, source.weights + channel, first, remaining);
        }
      }
      OFFRAMP_UNROLL
      for (int i = 0; i < length; ++i) {
        if (x + i < row.output_width) {
          store_up_to(finished(run.sums[i], row.finish, x + i, channel, remaining),
                      row.out + (x + i) * row.output_stride + channel, remaining);
        }
      }
    }
  }
}

/// Runs the fixed kernel if the window is this one. Runs of seven, eight or ten fit 16 registers,
/// and one of them suits most widths.
template <class V, int taps, int step>
HWY_INLINE bool try_depthwise_fixed(const DepthwiseRow& row) {
  const Index width = row.output_width;
  if (!has_window(row, taps, step) || width < 7 || row.channels < V::lanes) {
    return false;
  }
  if constexpr (step == 1 && taps <= 5) {
    if (width % 10 == 0 && width % 7 != 0 && width % 8 != 0) {
      depthwise_fixed<V, taps, step, 10>(row);
      return true;
    }
  }
  if (width == 7 || (width + 6) / 7 * 7 < (width + 7) / 8 * 8) {
    depthwise_fixed<V, taps, step, 7>(row);
  } else {
    depthwise_fixed<V, taps, step, 8>(row);
  }
  return true;
}

template <class V>
void depthwise_row(const DepthwiseRow& row) {
  if (!try_depthwise_fixed<V, 3, 1>(row) && !try_depthwise_fixed<V, 3, 2>(row) &&
      !try_depthwise_fixed<V, 5, 1>(row) && !try_depthwise_fixed<V, 5, 2>(row) &&
      !try_depthwise_fixed<V, 7, 1>(row)) {
    depthwise_any<V>(row);
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
