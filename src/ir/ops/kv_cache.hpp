#pragma once

#include <cstdint>

#include "ir/graph.hpp"
#include "ir/ops/attention.hpp"

// Key-value caches of [batch, head, row, column]. How many rows count is a tensor and not a size,
// so one plan serves every length up to the capacity. `starts` and `ends` are Int64, and broadcast
// to [batch].

namespace offramp::ir {

/// A new cache of `length` rows: for each sample the first `starts` rows of the old one, then the
/// new rows, then zeros. Inputs: the new rows, `starts`, and the old cache, which may be absent.
struct CacheAppend {
  static constexpr std::string_view name = "CacheAppend";
  static constexpr Traits traits = {.only_moves_data = true, .is_layer = true};
  Dim length;

  void fields(Fields& fields) const { fields("length", length); }
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
};

/// The cache, with the new rows from `starts` on. A start is clamped so that the rows fit.
/// Inputs: the new rows, `starts`, and the cache.
///
/// If the cache is an input of a partition and the result an output, that output holds the cache
/// when the kernel begins, and may be the very same memory. The kernel writes only the new rows.
struct CacheWrite {
  static constexpr std::string_view name = "CacheWrite";
  static constexpr Traits traits = {.only_moves_data = true};
  static constexpr int cache_input = 2;

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

/// Whether a CacheWrite in a partition, or a node that is fused from one, is such a case.
bool writes_in_place(const Graph& partition, const Node& node);

/// Attention to the first `ends` rows of caches, whose other rows may hold anything. Ends are
/// clamped to the capacity. Query `i` of S stands at row `max(end - S, 0) + i`.
///
/// The first five inputs are as for `Attention`, but K and V may be of another float type than Q.
/// Then come `ends`, and optional sinks [H]: one more score for each head, which gives no value.
struct CachedAttention {
  static constexpr std::string_view name = "CachedAttention";
  static constexpr Traits traits = {.multiplies_matrices = true, .is_layer = true};
  static constexpr int ends_input = 5;
  static constexpr int sinks_input = 6;
  Attention plain;
  /// Whether a query is blind to the rows after its own.
  bool is_causal = false;
  /// If positive, a query is blind to the rows that lie this many or more before its own.
  std::int64_t window = 0;
  /// If positive, a scaled score s becomes `softcap * tanh(s / softcap)`.
  double softcap = 0;

  void fields(Fields& fields) const {
    plain.fields(fields);
    fields("is_causal", is_causal)("window", window)("softcap", softcap);
  }
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const {
    return plain.flops(inputs, outputs);
  }
};

}  // namespace offramp::ir
