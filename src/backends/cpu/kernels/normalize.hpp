#pragma once

#include "backends/cpu/kernels/folds.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Writes `scale * in + mask` to `out`, and returns the largest that is not NaN.
template <class V>
HWY_INLINE float write_scores(const SoftmaxRow& row) {
  const V lowest = V::all(-infinity);
  V largest = lowest;
  for (Index i = 0; i < row.size; i += V::lanes) {
    const Index remaining = row.size - i;
    V score = load_up_to<V>(row.in + i, remaining) * V::all(row.scale);
    if (row.mask != nullptr) {
      score = score + load_up_to<V>(row.mask + i, remaining);
    }
    store_up_to(score, row.out + i, remaining);
    largest = at_least(largest, fill_beyond(score, remaining, lowest));
  }
  return max_of_lanes(largest);
}

/// `exp(score - largest)`, which also replaces the score if `keep` is set.
template <class V, bool keep>
struct Exponentials {
  float* scores;
  V largest;
  HWY_INLINE V operator()(Index i, Index remaining) const {
    const V value = exp_without_overflow(load_up_to<V>(scores + i, remaining) - largest);
    if (keep) {
      store_up_to(value, scores + i, remaining);
    }
    return value;
  }
};

template <class V>
void softmax_row(const SoftmaxRow& shared) {
  const SoftmaxRow row = shared;  // A copy, which the stores cannot alias.
  const float largest = write_scores<V>(row);
  const V shift = V::all(largest);
  if (row.zero_if_masked && largest == -infinity) {
    for (Index i = 0; i < row.size; ++i) {
      row.out[i] = std::isnan(row.out[i]) ? row.out[i] : 0;
    }
  } else if (row.log) {
    const V log_sum = V::all(
        std::log(fold_terms<V, FoldKind::Sum>(row.size, Exponentials<V, false>{row.out, shift})));
    for (Index i = 0; i < row.size; i += V::lanes) {
      const V score = load_up_to<V>(row.out + i, row.size - i);
      store_up_to(score - shift - log_sum, row.out + i, row.size - i);
    }
  } else {
    const V factor =
        V::all(1 / fold_terms<V, FoldKind::Sum>(row.size, Exponentials<V, true>{row.out, shift}));
    for (Index i = 0; i < row.size; i += V::lanes) {
      store_up_to(load_up_to<V>(row.out + i, row.size - i) * factor, row.out + i, row.size - i);
    }
  }
}

template <class V>
struct SquaredDeviations {
  Elements<V> elements;
  V mean;
  HWY_INLINE V operator()(Index i, Index remaining) const {
    const V deviation = elements(i, remaining) - mean;
    return deviation * deviation;
  }
};

template <class V>
void norm_row(const NormRow& shared) {
  const NormRow row = shared;  // A copy, which the stores cannot alias.
  const auto size = static_cast<float>(row.size);
  const V mean =
      V::all(row.subtract_mean ? fold_along_row<V, FoldKind::Sum>(row.in, row.size) / size : 0);
  const float variance =
      fold_terms<V, FoldKind::Sum>(row.size, SquaredDeviations<V>{{row.in}, mean}) / size;
  const V factor = V::all(1 / std::sqrt(variance + row.epsilon));
  for (Index i = 0; i < row.size; i += V::lanes) {
    const Index remaining = row.size - i;
    V value = (load_up_to<V>(row.in + i, remaining) - mean) * factor;
    if (row.scale != nullptr) {
      value = value * load_up_to<V>(row.scale + i, remaining);
    }
    if (row.bias != nullptr) {
      value = value + load_up_to<V>(row.bias + i, remaining);
    }
    store_up_to(value, row.out + i, remaining);
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
