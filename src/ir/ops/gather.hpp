#pragma once

#include "ir/op.hpp"
#include "ir/ops/indexing.hpp"

// As the ONNX ops of these names. Inputs: the data, and Int32 or Int64 indices. A negative index
// counts from the end; one out of range is an InputError, on every device.

namespace offramp::ir {

struct Gather {
  static constexpr std::string_view name = "Gather";
  static constexpr Traits traits = {.only_moves_data = true, .picks_elements = true};
  int axis;

  void fields(Fields& fields) const { fields("axis", axis); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  Dims indexed_sizes(InputTypes inputs) const { return {inputs[0]->shape[axis]}; }
};

struct GatherElements {
  static constexpr std::string_view name = "GatherElements";
  static constexpr Traits traits = {.only_moves_data = true, .picks_elements = true};
  int axis;

  void fields(Fields& fields) const { fields("axis", axis); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  Dims indexed_sizes(InputTypes inputs) const { return {inputs[0]->shape[axis]}; }
};

/// The last axis of the indices has a constant size.
struct GatherNd {
  static constexpr std::string_view name = "GatherNd";
  static constexpr Traits traits = {.only_moves_data = true, .picks_elements = true};
  int batch_dims = 0;

  void fields(Fields& fields) const { fields("batch_dims", batch_dims); }
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  Dims indexed_sizes(InputTypes inputs) const { return addressed_sizes(inputs, batch_dims); }
};

}  // namespace offramp::ir
