#include "ir/ops/integer_product.hpp"

#include "ir/builder.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {

Op IntegerProduct::plain() const {
  return conv ? Op(*conv) : Op(MatMul{});
}

void IntegerProduct::fields(Fields& fields) const {
  if (conv) {
    conv->fields(fields);
  }
}

Types IntegerProduct::infer(Inference& inference) const {
  Types widened;
  for (const int i : {0, 1}) {
    const Type& operand = inference.input(i);
    if (operand.dtype != DType::Int8) {
      require_dtype(operand, DType::UInt8, "an operand");
    }
    if (inference.has_input(i + 2)) {
      require_dtype(inference.input(i + 2), operand.dtype, "a zero point");
    }
    widened.push_back({DType::Int32, operand.shape});
  }
  Inference inner({&widened[0], &widened[1]});
  Types result = plain().infer(inner);
  inference.guards().insert(inference.guards().end(), inner.guards().begin(), inner.guards().end());
  if (!conv && widened[1].rank() != 2) {
    Dims shape = widened[0].shape;
    std::copy(widened[1].shape.end() - 2, widened[1].shape.end(), shape.end() - 2);
    require_shape(inference, widened[1], shape, "a batch of weights");
    if (inference.has_input(3)) {
      require_rank(inference.input(3), 0, "the zero point of a batch of weights");
    }
  }
  if (inference.has_input(2)) {
    require_rank(inference.input(2), 0, "the zero point of the data");
  }
  if (inference.has_input(3) && inference.input(3).rank() > 0) {
    require_shape(inference, inference.input(3), {widened[1].shape[output_axis()]},
                  "the zero point of the weights");
  }
  return result;
}

ValueIds IntegerProduct::expand(Builder& builder, const ValueIds& inputs) const {
  const auto centered = [&](std::size_t i) {
    const ValueId wide = builder.cast(inputs[i], DType::Int32);
    if (i + 2 >= inputs.size() || inputs[i + 2] == ValueId::None) {
      return wide;
    }
    ValueId zero = builder.cast(inputs[i + 2], DType::Int32);
    if (builder.rank(zero) > 0) {
      Dims shape(builder.rank(wide), 1);
      shape[output_axis()] = builder.shape(zero)[0];
      zero = builder.reshape(zero, std::move(shape));
    }
    return builder.binary(BinaryKind::Sub, wide, zero);
  };
  return {builder.add(plain(), {centered(0), centered(1)})};
}

double IntegerProduct::flops(const Types& inputs, const Types& outputs) const {
  return plain().flops({inputs[0], inputs[1]}, outputs);
}

}  // namespace offramp::ir
