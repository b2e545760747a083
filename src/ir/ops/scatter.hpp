#pragma once

#include <optional>

#include "ir/op.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/scalar_expr.hpp"

// The inverses of GatherElements and GatherNd. Inputs: the data, the indices, the updates. Updates
// apply in row-major order; each replaces an element, or is combined with it.

namespace offramp::ir {

struct ScatterElements {
  static constexpr std::string_view name = "ScatterElements";
  int axis;
  /// Add, Mul, Min or Max.
  std::optional<BinaryKind> combine = {};

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  Dims indexed_sizes(InputTypes inputs) const { return {inputs[0]->shape[axis]}; }
};

struct ScatterNd {
  static constexpr std::string_view name = "ScatterNd";
  std::optional<BinaryKind> combine = {};

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  Dims indexed_sizes(InputTypes inputs) const { return addressed_sizes(inputs, 0); }
};

}  // namespace offramp::ir
