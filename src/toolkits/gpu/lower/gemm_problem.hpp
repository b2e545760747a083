#pragma once

#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {

/// A MatMul with its tensors in memory: [..., M, K] times [..., K, N].
struct GemmProblem {
  View a;
  View b;
  Result result;
};

/// The layout of a right factor in which each column is contiguous.
AxisOrder column_major(int rank);

/// Computes each output by itself. It suits thin and small products, and any type.
Kernel direct_kernel(const GemmProblem& product);

}  // namespace offramp::gpu
