#include "toolkits/graph_builder/ops.hpp"

#include "ir/inference.hpp"

namespace offramp::graph_builder {

ir::Types Dense::infer(ir::Inference& inference) const {
  ir::Type result = inference.input(0);
  result.shape.back() = inference.input(1).shape.front();
  return {result};
}

void Split::fields(ir::Fields& fields) const {
  fields("axis", axis)("parts", parts);
}

ir::Types Split::infer(ir::Inference& inference) const {
  ir::Type part = inference.input(0);
  part.shape[axis] = floor_div(part.shape[axis], parts);
  ir::Types types(parts, part);
  return types;
}

void OnIntegers::fields(ir::Fields& fields) const {
  const auto show = [&](std::string_view name, const std::optional<Affine>& affine) {
    fields(name, affine.value_or(Affine{}).scales)("zero_point", affine ? affine->zero_point : 0);
  };
  fields("op", op.name());
  op.fields(fields);
  for (const std::optional<Affine>& input : inputs) {
    show("input", input);
  }
  show("output", output);
}

}  // namespace offramp::graph_builder
