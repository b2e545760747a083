#pragma once

#include "toolkits/gpu/lower/gemm_problem.hpp"
#include "toolkits/gpu/lower/window.hpp"
#include "toolkits/gpu/shader/launch.hpp"

namespace offramp::shader {

/// One side of a product, read in place as [batch, line, depth]. Its lines are the result's rows or
/// columns. Each of the three positions is unflattened over axes of its own, which is how a
/// convolution's windows become rows without being copied.
struct Factor {
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };
  /// Outermost first.
  using Axes = std::vector<Axis>;

  /// An element is padding, and so zero, unless
  /// `0 <= line[line_axis] * step + depth[depth_axis] * dilation - pad < extent`.
  struct Bound {
    int line_axis;
    int depth_axis;
    std::int64_t step;
    std::int64_t dilation;
    std::int64_t pad;
    std::int64_t extent;
  };

  /// Its terms are not used.
  gpu::Access memory;
  Axes batch;
  Axes lines;
  Axes depth;
  std::vector<Bound> bounds = {};
  /// The offset of position zero, which may lie in the padding.
  std::int64_t origin = 0;

  /// How many neighbours along the depth one aligned load can move.
  int vector_width() const;
  /// Whether neighbouring lines lie closer in memory than neighbours along the depth.
  bool runs_along_lines() const;
};

/// None if the view is too large for 32-bit indices.
std::optional<gpu::Access> memory_of(const View& view);

/// A convolution or MatMul as a batch of matrix products.
struct Gemm {
  Factor a;
  Factor b;
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  /// The epilogue finds a sum at `batch * batch_step + row * row_step + column`.
  std::int64_t batch_step;
  std::int64_t row_step;
  gpu::Kernel epilogue;

  /// None if the factors are too large for 32-bit indices.
  static std::optional<Gemm> of(const gpu::GemmProblem& product);
  /// The convolution is not a transposed one.
  static std::optional<Gemm> of(const gpu::Convolution& convolution);
  /// The first half of a transposed convolution. See `gpu::shares_shape`.
  static std::optional<Gemm> of_shares(const gpu::Convolution& convolution, const View& shares);

  double flops() const;
};

}  // namespace offramp::shader
