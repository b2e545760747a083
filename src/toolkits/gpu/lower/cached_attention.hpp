#pragma once

#include <optional>

#include "ir/ops/kv_cache.hpp"
#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {

/// An `ir::CachedAttention` at one shape.
struct CachedAttentionProblem {
  static CachedAttentionProblem of(Site& site);

  /// Computes float32 scores of [B, H, S, capacity], which are -inf where a query is blind.
  Kernel score_kernel(const View& scores) const;
  /// Takes their softmax, and mixes the values by it.
  Kernel mix_kernel(const View& scores) const;
  View scores_in(Site& site) const;

  ir::CachedAttention op;
  View q;
  View k;
  View v;
  std::optional<View> mask;
  std::optional<View> keep;
  View ends;
  std::optional<View> sinks;
  Result result;
};

}  // namespace offramp::gpu
