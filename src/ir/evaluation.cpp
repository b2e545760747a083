#include "ir/evaluation.hpp"

#include "ir/inference.hpp"
#include "platform/memory_limit.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace offramp::ir {

Evaluation::Evaluation(std::vector<Value> inputs, std::vector<const Type*> output_types,
                       const Bindings& bindings, std::size_t max_allocation)
    : inputs_(std::move(inputs)),
      output_types_(std::move(output_types)),
      outputs_(output_types_.size()),
      bindings_(&bindings),
      max_allocation_(max_allocation) {}

const Tensor& Evaluation::input(int i) {
  if (const Tensor& tensor = inputs_[i].tensor(); !tensor.is_contiguous()) {
    check_allocation(tensor.byte_size(), max_allocation_);
    inputs_[i] = tensor.clone();
  }
  return inputs_[i].tensor();
}

Shape Evaluation::output_shape(int i) const {
  Shape shape = (*bindings_)(output_types_[i]->shape);
  check_allocation(storage_size(output_dtype(i), element_count(shape)), max_allocation_);
  return shape;
}

const Tensor& Evaluation::allocate_output(int i) {
  outputs_[i] = Tensor(output_dtype(i), output_shape(i));
  return outputs_[i].tensor();
}

void Evaluation::set_output(int i, std::span<const double> values) {
  outputs_[i] = from_doubles(output_dtype(i), output_shape(i), values);
}

void Evaluation::set_output(int i, std::span<const std::int64_t> values) {
  outputs_[i] = from_ints(output_dtype(i), output_shape(i), values);
}

Tensor Evaluation::allocate(DType dtype, Shape shape) const {
  check_allocation(storage_size(dtype, element_count(shape)), max_allocation_);
  return {dtype, std::move(shape)};
}

std::vector<Value> evaluate(const Op& op, std::vector<Value> inputs) {
  Types input_types(inputs.size());
  std::vector<const Type*> present(inputs.size(), nullptr);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].kind() != Value::Kind::None) {
      input_types[i] = Type::of(inputs[i].tensor());
      present[i] = &input_types[i];
    }
  }
  Inference inference(std::move(present));
  const Types output_types = op.infer(inference);
  auto outputs =
      transformed<std::vector<const Type*>>(output_types, [&](const Type& type) { return &type; });
  const Bindings no_symbols;
  Evaluation evaluation(std::move(inputs), std::move(outputs), no_symbols);
  op.evaluate(evaluation);
  return evaluation.take_outputs();
}

void check_allocation(std::size_t bytes, std::size_t max_allocation) {
  const std::size_t limit = max_allocation != 0 ? max_allocation : memory_limit();
  if (bytes > limit) {
    fail<ModelError>("{} bytes are needed at once, but the limit is {}; max_allocation sets it",
                     bytes, limit);
  }
}

}  // namespace offramp::ir
