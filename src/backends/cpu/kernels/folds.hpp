#pragma once

#include "backends/cpu/kernels/lanes.hpp"
#include "backends/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Independent chains of arithmetic, to hide their latency.
inline constexpr int chains = 4;

template <FoldKind kind>
inline constexpr float fold_identity = kind == FoldKind::Sum       ? 0
                                       : kind == FoldKind::Product ? 1
                                       : kind == FoldKind::Max     ? -infinity
                                                                   : infinity;

template <FoldKind kind, class V>
HWY_INLINE V fold(V a, V b) {
  switch (kind) {
    case FoldKind::Sum: return a + b;
    case FoldKind::Product: return a * b;
    case FoldKind::Max: return maximum(a, b);
    default: return minimum(a, b);
  }
}

template <FoldKind kind, class V>
HWY_INLINE float fold_lanes(V value) {
  if constexpr (kind == FoldKind::Sum) {
    return sum_of_lanes(value);
  }
  float lanes[V::lanes];
  value.store(lanes);
  for (int lane = 1; lane < V::lanes; ++lane) {
    value = fold<kind>(value, V::all(lanes[lane]));
  }
  value.store(lanes);
  return lanes[0];
}

/// Folds `term(i, remaining)` over the vectors of a row.
template <class V, FoldKind kind, class Term>
HWY_INLINE float fold_terms(Index size, const Term& term) {
  const V identity = V::all(fold_identity<kind>);
  V partial[chains] = {identity, identity, identity, identity};
  Index i = 0;
  for (; i + chains * V::lanes <= size; i += chains * V::lanes) {
    OFFRAMP_UNROLL
    for (int chain = 0; chain < chains; ++chain) {
      partial[chain] = fold<kind>(partial[chain], term(i + chain * V::lanes, V::lanes));
    }
  }
  V total = fold<kind>(fold<kind>(partial[0], partial[1]), fold<kind>(partial[2], partial[3]));
  for (; i < size; i += V::lanes) {
    total = fold<kind>(total, fill_beyond(term(i, size - i), size - i, identity));
  }
  return fold_lanes<kind>(total);
}

template <class V>
struct Elements {
  const float* row;
  HWY_INLINE V operator()(Index i, Index remaining) const {
    return load_up_to<V>(row + i, remaining);
  }
};

template <class V>
struct Products {
  Elements<V> a;
  Elements<V> b;
  HWY_INLINE V operator()(Index i, Index remaining) const {
    return a(i, remaining) * b(i, remaining);
  }
};

/// Long rows are halved, so that rounding errors grow with the logarithm of their size.
template <class V, FoldKind kind>
float fold_along_row(const float* row, Index size) {
  if (size <= 256 * V::lanes) {
    return fold_terms<V, kind>(size, Elements<V>{row});
  }
  const Index half = size / 2 / V::lanes * V::lanes;
  float lanes[V::lanes];
  fold<kind>(V::all(fold_along_row<V, kind>(row, half)),
             V::all(fold_along_row<V, kind>(row + half, size - half)))
      .store(lanes);
  return lanes[0];
}

template <class V>
void dot_rows(const RowSet& rows, const float* vector, float* out) {
  for (Index r = 0; r < rows.count; ++r) {
    out[r] = fold_terms<V, FoldKind::Sum>(rows.size, Products<V>{{rows.row(r)}, {vector}});
  }
}

/// Runs `total = step(total, element, row, column, remaining)` down `vectors` columns of vectors.
template <class V, int vectors, class Step>
HWY_INLINE void scan_strip(const RowSet& rows, Index shift, Index column, Index remaining,
                           const Step& step, float scale, float* out) {
  V totals[vectors];
  OFFRAMP_UNROLL
  for (int v = 0; v < vectors; ++v) {
    totals[v] = V::all(Step::identity);
  }
  for (Index r = 0; r < rows.count; ++r) {
    const float* row = rows.row(r) + shift;
    OFFRAMP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Index at = column + v * V::lanes;
      totals[v] = step(totals[v], load_up_to<V>(row + at, remaining), r, at, remaining);
    }
  }
  OFFRAMP_UNROLL
  for (int v = 0; v < vectors; ++v) {
    store_up_to(totals[v] * V::all(scale), out + column + v * V::lanes, remaining);
  }
}

/// Reads the rows `shift` floats further on.
template <class V, class Step>
HWY_INLINE void scan_columns(const RowSet& rows, Index shift, const Step& step, float scale,
                             float* out) {
  Index column = 0;
  for (; column + chains * V::lanes <= rows.size; column += chains * V::lanes) {
    scan_strip<V, chains>(rows, shift, column, V::lanes, step, scale, out);
  }
  if (column + 2 * V::lanes <= rows.size) {
    scan_strip<V, 2>(rows, shift, column, V::lanes, step, scale, out);
    column += 2 * V::lanes;
  }
  for (; column < rows.size; column += V::lanes) {
    scan_strip<V, 1>(rows, shift, column, rows.size - column, step, scale, out);
  }
}

template <class V, FoldKind kind>
struct FoldStep {
  static constexpr float identity = fold_identity<kind>;
  HWY_INLINE V operator()(V total, V x, Index /*row*/, Index /*column*/, Index /*rest*/) const {
    return fold<kind>(total, x);
  }
};

template <class V>
struct BlendStep {
  static constexpr float identity = 0;
  const float* weights;
  HWY_INLINE V operator()(V total, V x, Index row, Index /*column*/, Index /*rest*/) const {
    return mul_add(x, V::all(weights[row]), total);
  }
};

template <class V, bool squared>
struct DeviationStep {
  static constexpr float identity = 0;
  Elements<V> means;
  HWY_INLINE V operator()(V total, V x, Index /*row*/, Index column, Index remaining) const {
    const V deviation = x - means(column, remaining);
    return squared ? mul_add(deviation, deviation, total) : deviation + total;
  }
};

template <class V, FoldKind kind>
void fold_across_rows(const RowSet& shared, float scale, float* out, const Slide& slide) {
  const RowSet rows = shared;  // A copy, which the stores cannot alias.
  for (Index i = 0; i < slide.count; ++i, out += slide.output_step) {
    scan_columns<V>(rows, i * slide.input_step, FoldStep<V, kind>{}, scale, out);
  }
}

template <class V>
void blend_rows(const RowSet& rows, const float* weights, float* out) {
  scan_columns<V>(rows, 0, BlendStep<V>{weights}, 1, out);
}

template <class V, bool squared>
void sum_deviations(const RowSet& rows, const float* means, float* out) {
  scan_columns<V>(rows, 0, DeviationStep<V, squared>{{means}}, 1, out);
}

template <class V>
void best_rows(const RowSet& shared, float sign, float* best, float* out) {
  const RowSet rows = shared;
  for (Index i = 0; i < rows.size; i += V::lanes) {
    V::all(-infinity).store(best + i);
    V::all(0).store(out + i);
  }
  for (Index r = 0; r < rows.count; ++r) {
    const float* row = rows.row(r);
    const V position = V::all(static_cast<float>(r));
    for (Index i = 0; i < rows.size; i += V::lanes) {
      const V x = load_up_to<V>(row + i, rows.size - i) * V::all(sign);
      const V leader = V::load(best + i);
      const V kept = V::load(out + i);
      select(equal(leader, leader), select(less_equal(x, leader), kept, position), kept)
          .store(out + i);
      maximum(leader, x).store(best + i);
    }
  }
}

/// Compilers keep these arrays in registers.
template <class V>
HWY_INLINE void sum_down_vector(const RunningSums& s, Index column, Index remaining,
                                double* carried) {
  double totals[V::lanes];
  std::memcpy(totals, carried + column, sizeof(totals));
  for (Index row = 0, at = column; row < s.rows; ++row, at += s.step) {
    float values[V::lanes];
    float before[V::lanes];
    load_up_to<V>(s.in + at, remaining).store(values);
    OFFRAMP_UNROLL
    for (int i = 0; i < V::lanes; ++i) {
      before[i] = static_cast<float>(totals[i]);
      totals[i] += values[i];
      values[i] = static_cast<float>(totals[i]);
    }
    store_up_to(s.exclusive ? V::load(before) : V::load(values), s.out + at, remaining);
  }
  std::memcpy(carried + column, totals, sizeof(totals));
}

template <class V>
void running_sums(const RunningSums& shared, double* totals) {
  const RunningSums s = shared;
  Index column = 0;
  for (; column + V::lanes <= s.columns; column += V::lanes) {
    sum_down_vector<V>(s, column, V::lanes, totals);
  }
  // Part of a vector is slow to move, and repays that only for several columns.
  if (s.columns - column >= 4) {
    sum_down_vector<V>(s, column, s.columns - column, totals);
    return;
  }
  for (; column < s.columns; ++column) {
    double total = totals[column];
    for (Index row = 0, at = column; row < s.rows; ++row, at += s.step) {
      const double before = std::exchange(total, total + s.in[at]);
      s.out[at] = static_cast<float>(s.exclusive ? before : total);
    }
    totals[column] = total;
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
