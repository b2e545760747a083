#include "toolkits/gpu/lower/gemm_problem.hpp"

#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {

AxisOrder column_major(int rank) {
  AxisOrder order = row_major(rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

Kernel direct_kernel(const GemmProblem& product) {
  const auto& [a, b, result] = product;
  const int rank = result.view.rank();
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, row_major(rank));
  const bool runs_along_depth = a.strides.back() == 1 && b.strides[b.rank() - 2] == 1;
  const Scalar depth =
      kernel.axis(a.shape.back(), runs_along_depth ? AxisRole::Row : AxisRole::Serial);
  Index in_a = index;
  Index in_b = index;
  in_a[rank - 1] = depth;
  in_b[rank - 2] = depth;
  const Scalar left = kernel.load(a, in_a);
  const Scalar right = kernel.load(b, in_b);
  result.write(kernel, index, kernel.reduce(ir::ReduceKind::Sum, left * right, {depth}));
  return kernel;
}

void lower_matmul(Site& site) {
  const GemmProblem product{site.input(0), site.input(1),
                            site.result(row_major(static_cast<int>(site.output_shape().size())))};
  site.target().launch("matmul", direct_kernel(product));
}

}  // namespace offramp::gpu
