#pragma once

#include "backends/cuda/codegen/call.hpp"
#include "ir/ops/attention.hpp"

namespace offramp::cuda {

/// An `ir::Attention` for device/attention.cuh.
struct AttentionProblem {
  ir::Attention op;
  View q;
  View k;
  View v;
  std::optional<View> mask;
  std::optional<View> keep;
  /// Its last axis is contiguous.
  View out;

  /// Whether the kernel has registers for heads of this size.
  static bool takes_head_size(const Dim& size);
  /// Whether the kernel can read queries, keys or values as they lie.
  static bool can_read(const View& view);
};

/// Each warp of a block takes 16 queries.
KernelCall attention_call(const AttentionProblem& attention, int warps);

}  // namespace offramp::cuda
