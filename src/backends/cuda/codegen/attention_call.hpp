#pragma once

#include "backends/cuda/codegen/call.hpp"
#include "ir/ops/kv_cache.hpp"

namespace offramp::cuda {

/// An attention for device/attention.cuh, without a soft cap or sinks.
struct AttentionProblem {
  ir::CachedAttention op;
  View q;
  View k;
  View v;
  std::optional<View> mask;
  std::optional<View> keep;
  /// Its last axis is contiguous.
  View out;
  /// None if all keys count, and every query sees them.
  std::optional<View> ends = {};

  /// Whether the kernel has registers for heads of this size.
  static bool takes_head_size(const Dim& size);
  /// Whether the kernel can read queries, keys or values as they lie.
  static bool can_read(const View& view);
};

/// Each warp of a block takes 16 queries.
KernelCall attention_call(const AttentionProblem& attention, int warps);

}  // namespace offramp::cuda
