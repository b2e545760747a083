#pragma once

#include "backends/cuda/codegen/call.hpp"
#include "backends/cuda/device/parameters.cuh"

namespace offramp::cuda {

/// A product for device/integer_gemm.cuh.
struct IntegerGemm {
  IntegerGemmShape shape;
  std::int64_t batch;
  Location a;
  Location b;
  gpu::Kernel epilogue;

  /// `a` is [batch, rows, depth] and `b` [batch, depth, columns]. None if they are too large.
  static std::optional<IntegerGemm> of(const View& a, const View& b, const gpu::Result& result,
                                       const AxisOrder& order);
  /// The same for a 2-D convolution of a channels-last image, by dense channels-last weights.
  static std::optional<IntegerGemm> of(const gpu::Convolution& convolution,
                                       std::int64_t pixel_stride);
};

KernelCall integer_gemm_call(const IntegerGemm& gemm);

}  // namespace offramp::cuda
