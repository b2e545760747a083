#pragma once

#include "backends/cpu/ops/heads.hpp"
#include "ir/ops/kv_cache.hpp"

namespace offramp::cpu {

/// A CachedAttention at one shape: its tensors, and what both of its kernels do alike.
struct CachedAttentionProblem {
  /// The rows [first, end) of a cache.
  struct Rows {
    Index first;
    Index end;
  };

  CachedAttentionProblem(Planner& planner, const ir::Node& node, const ir::CachedAttention& op);

  Index key_heads() const { return heads / heads_per_key; }
  /// The floats between two rows of scores over so many keys, with room for a sink.
  static Index score_stride(Index keys) { return round_up(keys, max_lanes) + max_lanes; }
  /// Into how many parts to cut each key head, so that the threads get equally many.
  Index parts_for(Index threads) const;

  /// All that the queries from `first` to `last` of a sample see.
  Rows visible(const Frame& frame, Index sample, Index first, Index last) const;
  /// Copies `count` queries to dense rows, with the scale if that is due before the product.
  void load_queries(const Frame& frame, Index sample, Index head, Index first, Index count,
                    float* to) const;
  /// Some rows of a cache as floats: where they lie, or else widened into `room`.
  RowSet load_rows(const Frame& frame, const Heads& cache, Index size, Index sample, Index head,
                   Rows rows, float* room) const;
  /// Turns one query's scores for `scored` into weights. `scores` starts at row 0.
  void weigh(const Frame& frame, Index sample, Index head, Index query, Rows scored,
             float* scores) const;

  ir::CachedAttention op;
  Index batch;
  Index heads;
  Index heads_per_key;
  Index query_count;
  Index capacity;
  Index key_size;
  Index value_size;
  DType cache_type;
  Heads queries;
  Heads keys;
  Heads values;
  AttentionMasks masks;
  View ends;
  Location sinks;
  Heads out;
};

/// For a few queries: reads each cache once, where it lies, with its rows shared out to the
/// threads.
Action plan_decoding_attention(Planner& planner, const CachedAttentionProblem& problem);
/// For many: packs the rows that count, and multiplies blocks of queries by them.
Action plan_prompt_attention(Planner& planner, const CachedAttentionProblem& problem);

}  // namespace offramp::cpu
