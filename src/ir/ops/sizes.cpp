#include "ir/ops/sizes.hpp"

#include <numeric>

#include "ir/evaluation.hpp"
#include "ir/inference.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace offramp::ir {

Types DimValues::infer(Inference& inference) const {
  inference.require_equal(std::ssize(values), element_count(shape), "the number of values");
  return {{dtype, to_dims(shape)}};
}

void DimValues::evaluate(Evaluation& evaluation) const {
  evaluation.set_output(0, evaluation.bindings()(values));
}

Types ReadDims::infer(Inference& inference) const {
  const Type& input = inference.input(0);
  if (!is_integer(input.dtype) && input.dtype != DType::Bool) {
    fail<ModelError>("expected sizes in an integer tensor, found {}", input);
  }
  inference.require_equal(product(input.shape), std::ssize(symbols), "the number of sizes");
  return {};
}

Types Iota::infer(Inference& /*inference*/) const {
  return {{DType::Int64, {count}}};
}

void Iota::evaluate(Evaluation& evaluation) const {
  const std::span<std::int64_t> elements = evaluation.allocate_output().data<std::int64_t>();
  std::iota(elements.begin(), elements.end(), std::int64_t{0});
}

}  // namespace offramp::ir
