#pragma once

#include "backends/cuda/codegen/architecture.hpp"
#include "backends/cuda/codegen/call.hpp"
#include "backends/cuda/device/parameters.cuh"

namespace offramp::cuda {

/// A product for device/gemm.cuh.
struct Gemm {
  /// The tiling fills in `column_tiles` and `steps_per_split`.
  GemmShape shape;
  bool windows;
  /// Of the input. If that is Int8 or UInt8, the weights are Int8, and `shape` counts pairs of
  /// them.
  DType dtype;
  Location input;
  /// Constant and dense, with the depth innermost.
  Location weights;
  gpu::Kernel epilogue;

  /// `a` is [rows, depth] and `b` [depth, columns]. None if the kernel cannot read them.
  static std::optional<Gemm> of(const View& a, const View& b, const gpu::Result& result,
                                const AxisOrder& order);
  /// The same for a dense, channels-last, 2-D convolution.
  static std::optional<Gemm> of(const gpu::Convolution& convolution);
};

struct Tiling {
  int rows;
  int columns;
  int warp_rows;
  int warp_columns;
  int stages;
  /// The blocks that share one tile.
  int splits = 1;
};

/// Such as "64x32" or "64x32 split 4".
std::string to_string(const Tiling& tiling);

/// Tilings worth timing, the most promising first.
std::vector<Tiling> propose_tilings(const Gemm& gemm, const Architecture& architecture);

KernelCall gemm_call(const Gemm& gemm, const Tiling& tiling);

}  // namespace offramp::cuda
