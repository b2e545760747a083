#pragma once

#include "backends/cpu/kernels/folds.hpp"
#include "backends/cpu/kernels/twice.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Writes `in + mask` to `out`, and returns the largest that is not NaN.
template <class V>
HWY_INLINE float write_scores(const SoftmaxRow& row) {
  using Several = Interleaved<V>;
  const V lowest = V::all(-infinity);
  Several most = Several::all(-infinity);
  Index i = 0;
  for (; i + Several::lanes <= row.size; i += Several::lanes) {
    Several scores = Several::load(row.in + i);
    if (row.mask != nullptr) {
      scores = scores + Several::load(row.mask + i);
    }
    scores.store(row.out + i);
    most = at_least(most, scores);
  }
  V largest =
      at_least(at_least(most.low.low, most.low.high), at_least(most.high.low, most.high.high));
  for (; i < row.size; i += V::lanes) {
    const Index remaining = row.size - i;
    V score = load_up_to<V>(row.in + i, remaining);
    if (row.mask != nullptr) {
      score = score + load_up_to<V>(row.mask + i, remaining);
    }
    store_up_to(score, row.out + i, remaining);
    largest = at_least(largest, fill_beyond(score, remaining, lowest));
  }
  return max_of_lanes(largest);
}

/// The sum of `exp(score - largest)`. These terms also replace the scores if `keep` is set.
template <class V, bool keep>
HWY_INLINE float sum_exponentials(float* scores, Index size, float largest) {
  using Several = Interleaved<V>;
  V sum = V::all(0);
  Index i = 0;
  for (; i + Several::lanes <= size; i += Several::lanes) {
    const Several terms = exp_without_overflow(Several::load(scores + i) - Several::all(largest));
    if (keep) {
      terms.store(scores + i);
    }
    const Twice<V> pairs = terms.low + terms.high;
    sum = sum + (pairs.low + pairs.high);
  }
  for (; i < size; i += V::lanes) {
    const V term = exp_without_overflow(load_up_to<V>(scores + i, size - i) - V::all(largest));
    if (keep) {
      store_up_to(term, scores + i, size - i);
    }
    sum = sum + fill_beyond(term, size - i, V::all(0));
  }
  return sum_of_lanes(sum);
}

template <class V>
void softmax_row(const SoftmaxRow& shared) {
  const SoftmaxRow row = shared;  // A copy, which the stores cannot alias.
  const float largest = write_scores<V>(row);
  if (row.zero_if_masked && largest == -infinity) {
    for (Index i = 0; i < row.size; ++i) {
      row.out[i] = std::isnan(row.out[i]) && !row.zero_if_nan ? row.out[i] : 0;
    }
  } else if (row.log) {
    const V log_sum = V::all(std::log(sum_exponentials<V, false>(row.out, row.size, largest)));
    for (Index i = 0; i < row.size; i += V::lanes) {
      const V score = load_up_to<V>(row.out + i, row.size - i);
      store_up_to(score - V::all(largest) - log_sum, row.out + i, row.size - i);
    }
  } else {
    const float sum = sum_exponentials<V, true>(row.out, row.size, largest);
    if (row.zero_if_nan && std::isnan(sum)) {
      std::memset(row.out, 0, row.size * sizeof(float));
      return;
    }
    const V factor = V::all(1 / sum);
    for (Index i = 0; i < row.size; i += V::lanes) {
      store_up_to(load_up_to<V>(row.out + i, row.size - i) * factor, row.out + i, row.size - i);
    }
  }
}

/// `(element - origin) - mean`
template <class V>
struct Deviations {
  Elements<V> elements;
  V origin;
  V mean;
  HWY_INLINE V operator()(Index i, Index remaining) const {
    return (elements(i, remaining) - origin) - mean;
  }
};

template <class V>
struct SquaredDeviations {
  Deviations<V> deviations;
  HWY_INLINE V operator()(Index i, Index remaining) const {
    const V deviation = deviations(i, remaining);
    return deviation * deviation;
  }
};

template <class V>
void norm_row(const NormRow& shared) {
  const NormRow row = shared;  // A copy, which the stores cannot alias.
  const auto size = static_cast<float>(row.size);
  Deviations<V> deviations{{row.in}, V::all(0), V::all(0)};
  if (row.subtract_mean) {
    // Measured from the first element, the mean's error follows the row's spread and not its level.
    deviations.origin = V::all(row.in[0]);
    deviations.mean = V::all(fold_terms<V, FoldKind::Sum>(row.size, deviations) / size);
  }
  const float variance =
      fold_terms<V, FoldKind::Sum>(row.size, SquaredDeviations<V>{deviations}) / size;
  const V factor = V::all(1 / std::sqrt(variance + row.epsilon));
  for (Index i = 0; i < row.size; i += V::lanes) {
    const Index remaining = row.size - i;
    V value = deviations(i, remaining) * factor;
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
