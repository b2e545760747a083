#pragma once

#include "backends/cpu/kernels/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// The queries that take one pass over a cache together. Their sums fill twelve registers.
inline constexpr int queries_at_once = 3;
inline constexpr int vectors_at_once = 4;
/// Far enough ahead to cover a fetch from memory, in floats.
inline constexpr Index cache_prefetch = 1024;

template <class V, int queries>
void score_keys_for(const CacheRows& shared) {
  const CacheRows p = shared;  // A copy, which the stores cannot alias.
  const float* key = p.rows;
  for (Index row = 0; row < p.count; ++row, key += p.stride) {
    V sums[queries];
    OFFRAMP_UNROLL
    for (int q = 0; q < queries; ++q) {
      sums[q] = V::all(0);
    }
    const auto add = [&](Index i, Index remaining) HWY_ATTR {
      const V part = load_up_to<V>(key + i, remaining);
      OFFRAMP_UNROLL
      for (int q = 0; q < queries; ++q) {
        sums[q] = mul_add(part, load_up_to<V>(p.vectors + q * p.size + i, remaining), sums[q]);
      }
    };
    Index i = 0;
    for (; i + max_lanes <= p.size; i += max_lanes) {
      __builtin_prefetch(key + i + cache_prefetch);
      OFFRAMP_UNROLL
      for (Index lane = 0; lane < max_lanes; lane += V::lanes) {
        add(i + lane, V::lanes);
      }
    }
    for (; i < p.size; i += V::lanes) {
      add(i, p.size - i);
    }
    OFFRAMP_UNROLL
    for (int q = 0; q < queries; ++q) {
      p.scores[q * p.score_stride + row] = sum_of_lanes(sums[q]);
    }
  }
}

/// Only one vector can be partial.
template <class V, int queries, int vectors>
HWY_INLINE void mix_columns(const CacheRows& p, Index column, Index remaining) {
  V sums[queries][vectors];
  OFFRAMP_UNROLL
  for (int i = 0; i < queries * vectors; ++i) {
    sums[i / vectors][i % vectors] = load_up_to<V>(
        p.vectors + i / vectors * p.size + column + i % vectors * V::lanes, remaining);
  }
  const float* value = p.rows + column;
  for (Index row = 0; row < p.count; ++row, value += p.stride) {
    OFFRAMP_UNROLL
    for (Index i = 0; i < vectors * V::lanes; i += max_lanes) {
      __builtin_prefetch(value + i + p.count * p.stride);
    }
    OFFRAMP_UNROLL
    for (int q = 0; q < queries; ++q) {
      const V weight = V::all(p.scores[q * p.score_stride + row]);
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[q][v] = mul_add(weight, load_up_to<V>(value + v * V::lanes, remaining), sums[q][v]);
      }
    }
  }
  OFFRAMP_UNROLL
  for (int i = 0; i < queries * vectors; ++i) {
    store_up_to(sums[i / vectors][i % vectors],
                p.vectors + i / vectors * p.size + column + i % vectors * V::lanes, remaining);
  }
}

template <class V, int queries>
void mix_values_for(const CacheRows& shared) {
  const CacheRows p = shared;  // A copy, which the stores cannot alias.
  Index column = 0;
  for (; column + vectors_at_once * V::lanes <= p.size; column += vectors_at_once * V::lanes) {
    mix_columns<V, queries, vectors_at_once>(p, column, V::lanes);
  }
  for (; column < p.size; column += V::lanes) {
    mix_columns<V, queries, 1>(p, column, p.size - column);
  }
}

/// `kernels[i]` takes `i + 1` queries.
template <void (*... kernels)(const CacheRows&)>
void in_groups_of_queries(const CacheRows& all) {
  static constexpr std::array by_count = {kernels...};
  CacheRows part = all;
  for (Index left = all.queries; left > 0;) {
    const Index count = left == queries_at_once + 1 ? 2 : std::min<Index>(left, queries_at_once);
    by_count[count - 1](part);
    part.vectors += count * all.size;
    part.scores += count * all.score_stride;
    left -= count;
  }
}

template <class V>
inline constexpr auto score_keys =
    in_groups_of_queries<score_keys_for<V, 1>, score_keys_for<V, 2>, score_keys_for<V, 3>>;
template <class V>
inline constexpr auto mix_values =
    in_groups_of_queries<mix_values_for<V, 1>, mix_values_for<V, 2>, mix_values_for<V, 3>>;

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
