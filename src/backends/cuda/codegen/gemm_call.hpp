#pragma once

#include "backends/cuda/codegen/call.hpp"
#include "backends/cuda/codegen/tiling.hpp"

namespace offramp::cuda {

/// A product for device/gemm.cuh.
struct Gemm {
  /// The tiling fills in `column_tiles`, the steps and the patch.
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
  /// The same for a channels-last convolution whose windows span at most two axes.
  static std::optional<Gemm> of(const gpu::Convolution& convolution, std::int64_t pixel_stride);
};

KernelCall gemm_call(const Gemm& gemm, const Tiling& tiling);

WindowAxis window_axis(const gpu::Convolution& convolution, int axis);
/// The tiled kernels index with 32 bits, and reach a little past the ends.
bool fits_indices(std::int64_t elements);

}  // namespace offramp::cuda
