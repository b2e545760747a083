#pragma once

#include "toolkits/gpu/lower/site.hpp"

// What the ops that combine the elements along some axes share.

namespace offramp::gpu {

/// Data and a result on one nest, whose row is `axes`. `others` are reshaped to suit its index.
struct Rows {
  Rows(Formula formula, Result target, const std::vector<int>& axes,
       std::vector<View*> others = {});

  Scalar reduce(ir::ReduceKind kind, Scalar value);
  /// Writes the result, and appends the step.
  void finish(Site& site, const char* name, Scalar value);

  Formula data;
  Result result;
  Kernel kernel;
  Nest nest;
  Scalar x;
};

/// One axis of a tensor as two, the outer of which has `parts` positions.
struct Split {
  int rank;
  int axis;
  std::int64_t parts;

  /// Cuts one of `axes` into equal parts that each fill a workgroup; into one if none divides.
  static Split of_rows(const Formula& data, const std::vector<int>& axes);

  /// These broadcast to the tensor.
  View operator()(View view) const;
  Formula operator()(Formula formula) const;
  Result operator()(Result result) const;
  /// The same axes afterwards, without the outer one.
  std::vector<int> operator()(std::vector<int> axes) const;
};

/// Whether a kernel over so many elements takes longer than launching a second would.
bool is_worth_splitting(const Site& site, const Shape& shape);

/// The shape with size 1 along `axes`.
Shape reduced(Shape shape, const std::vector<int>& axes);

}  // namespace offramp::gpu
