#pragma once

#include "toolkits/gpu/loop_ir/schedule.hpp"

namespace offramp::cuda {

/// What code generation needs to know of a GPU.
struct Architecture {
  /// The compute capability, such as 90.
  int version = 0;
  int multiprocessors = 0;
  /// The most that one block may ask for.
  int shared_bytes = 0;

  /// Whether all of device/tensor_core.cuh works, and whether its products of float16 do.
  bool has_tensor_cores() const { return version >= 80; }
  bool multiplies_halves() const { return version >= 75; }
  /// Whether device/warpgroup.cuh works. Later GPUs dropped those instructions.
  bool has_warpgroups() const { return version == 90; }
  bool has_clusters() const { return version >= 90; }
  /// Whether a kernel may start before the one before it has ended.
  bool overlaps_launches() const { return version >= 90; }
  gpu::Hardware hardware() const { return {.subgroup = 32, .cores = multiprocessors}; }
};

}  // namespace offramp::cuda
