#include "formats/onnx/full_match.hpp"

#include <algorithm>

#include "ir/ops/support.hpp"

namespace offramp::onnx {

ir::Types FullMatch::infer(ir::Inference& inference) const {
  ir::require_dtype(inference.input(0), DType::String, "the input");
  return {{DType::Bool, inference.input(0).shape}};
}

void FullMatch::evaluate(ir::Evaluation& evaluation) const {
  std::ranges::transform(evaluation.input(0).data<std::string>(),
                         evaluation.allocate_output().data<bool>().begin(), matches);
}

}  // namespace offramp::onnx
