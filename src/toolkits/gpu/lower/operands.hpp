#pragma once

#include <vector>

#include "toolkits/gpu/loop_ir/kernel.hpp"

// What the kernels of all ops read and write, with the elementwise work that was fused to them.

namespace offramp::gpu {

/// A tensor that is computed from others as it is read.
struct Formula {
  ir::ScalarExpr expr;
  /// They broadcast to `shape`.
  std::vector<View> inputs;
  Shape shape;

  static Formula of(const View& view);

  /// The layout of the first input that has the whole shape; row-major if none does.
  AxisOrder order() const;
  Scalar read(Kernel& kernel, const Index& index) const;
};

/// Where a kernel's result goes, and what happens to it on the way.
struct Result {
  View view;
  /// Input 0 is the raw result, and input `i + 1` is `operands[i]`.
  ir::ScalarExpr epilogue;
  /// They broadcast to the view.
  std::vector<View> operands = {};
  /// The value that each operand shows.
  ir::ValueIds operand_values = {};

  static Result of(const View& view);

  /// Adds `addend` to the raw result, before the rest of the epilogue.
  void add_first(const View& addend, ir::ValueId value, DType dtype);
  /// The epilogue as a formula over raw results that lie in memory.
  Formula after(const View& raw) const;
  void write(Kernel& kernel, const Index& index, Scalar raw) const;
};

/// Axes that go over a shape.
struct Nest {
  Index index;
  /// The flat position among the reduced axes; absent if there are none.
  Scalar row;
  std::int64_t row_size = 1;
  /// The index of the row's first element.
  Index row_start;
};

/// Adds the fewest axes that walk `shape` in `order`, with all of `reduced` as the row. Each view,
/// which must broadcast to `shape`, is reshaped to suit the nest's index.
Nest add_nest(Kernel& kernel, const Shape& shape, const AxisOrder& order,
              const std::vector<int>& reduced, const std::vector<View*>& views);

/// The views of these, for `add_nest`. Either may be null.
std::vector<View*> views_of(Formula* formula, Result* result);

Kernel elementwise_kernel(Formula formula, const View& to);
Kernel copy_kernel(const View& from, const View& to);

/// The end of a hand-written kernel, whose raw results come flattened in `order`.
Kernel epilogue_kernel(Result result, const AxisOrder& order, DType raw = DType::Float32);

}  // namespace offramp::gpu
