#pragma once

#include <optional>

#include "ir/ops/kv_cache.hpp"
#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {

/// An `ir::CachedAttention` at one shape, or an `ir::Attention`, which has no `ends`.
struct CachedAttentionProblem {
  static CachedAttentionProblem of(Site& site);

  // These need `ends`.
  /// Computes float32 scores of [B, H, S, capacity], which are -inf where a query is blind.
  Kernel score_kernel(const View& scores) const;
  /// Takes their softmax, and mixes the values by it.
  Kernel mix_kernel(const View& scores) const;
  View scores_in(Site& site) const;
  /// Appends both kernels.
  void launch_passes(Site& site) const;

  ir::CachedAttention op;
  View q;
  View k;
  View v;
  std::optional<View> mask;
  std::optional<View> keep;
  std::optional<View> ends;
  std::optional<View> sinks;
  Result result;
};

/// A sample's number of rows, held to [0, most]. The tuner's data relies on that.
Scalar clamped_row(Kernel& kernel, const View& rows, Scalar sample, std::int64_t most);

}  // namespace offramp::gpu
