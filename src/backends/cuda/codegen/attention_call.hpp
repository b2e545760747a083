#pragma once

#include "backends/cuda/codegen/architecture.hpp"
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

  /// Whether the kernel can copy queries, keys or values as they lie, in whole chunks.
  static bool is_aligned(const View& view);
};

/// All that the kernel's code depends on, apart from the types of its tensors.
struct AttentionTiling {
  /// The classes of device/attention_products.cuh.
  enum class Products : std::uint8_t { Warp, Warpgroup, Float };

  Products products;
  /// Each takes 16 queries.
  int warps;
  int keys;
  /// Whether it loads the mask in pairs, if it has an even number of keys.
  bool pairs_mask = true;
};

/// Those worth timing, the most promising first; none if there is no kernel for such heads.
/// `tf32` lets tensor cores multiply float32.
std::vector<AttentionTiling> propose_attention(DType dtype, bool tf32, std::int64_t key_size,
                                               std::int64_t value_size,
                                               const Architecture& architecture);

std::string to_string(const AttentionTiling& tiling);

KernelCall attention_call(const AttentionProblem& attention, const AttentionTiling& tiling);

/// Whether device/decoding_attention.cuh can read the tensors as they lie.
bool has_decoding_kernel(const AttentionProblem& attention);
/// `warps` is 8 or 16.
KernelCall decoding_call(const AttentionProblem& attention, int warps);

}  // namespace offramp::cuda
