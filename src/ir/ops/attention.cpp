#include "ir/ops/attention.hpp"

#include <limits>

#include "ir/builder.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {

ValueId repeat_heads(Builder& builder, ValueId x, const Dim& heads) {
  const Dims shape = builder.shape(x);
  if (shape[1] == heads) {
    return x;
  }
  Dims spread = {shape[0], shape[1], 1, shape[2], shape[3]};
  const ValueId apart = builder.reshape(x, spread);
  spread[2] = floor_div(heads, shape[1]);
  return builder.reshape(builder.broadcast(apart, spread), {shape[0], heads, shape[2], shape[3]});
}

ValueId attention_weights(Builder& builder, ValueId scores, bool zero_masked_rows) {
  const ValueId weights = builder.add(Softmax{3}, {scores});
  if (!zero_masked_rows) {
    return weights;
  }
  const ValueId largest = builder.add(Reduce{ReduceKind::Max, {3}}, {scores});
  const ValueId masked =
      builder.binary(BinaryKind::Equal, largest, -std::numeric_limits<double>::infinity());
  return builder.select(masked, builder.scalar(0, builder.dtype(scores)), weights);
}

void Attention::fields(Fields& fields) const {
  fields("scale", scale)("zero_masked_rows", zero_masked_rows);
}

Types Attention::infer(Inference& inference) const {
  const Type& q = inference.input(0);
  const Type& k = inference.input(1);
  const Type& v = inference.input(2);
  require_float(q, "Q");
  require_dtype(k, q.dtype, "K");
  require_dtype(v, q.dtype, "V");
  require_rank(q, 4, "Q");
  require_rank(k, 4, "K");
  require_rank(v, 4, "V");
  require_shape(inference, k, {q.shape[0], k.shape[1], k.shape[2], q.shape[3]}, "K");
  require_shape(inference, v, {q.shape[0], k.shape[1], k.shape[2], v.shape[3]}, "V");
  if (q.shape[1] != k.shape[1]) {
    inference.require_equal(q.shape[1], floor_div(q.shape[1], k.shape[1]) * k.shape[1],
                            "the number of query heads, which the key heads must divide,");
  }
  if (inference.has_input(3)) {
    const Type& mask = inference.input(3);
    require_dtype(mask, q.dtype, "the mask");
    require_rank(mask, 4, "the mask");
    inference.require_broadcasts_to(mask.shape, {q.shape[0], q.shape[1], q.shape[2], k.shape[2]},
                                    "the mask");
  }
  return {{q.dtype, {q.shape[0], q.shape[1], q.shape[2], v.shape[3]}}};
}

ValueIds Attention::expand(Builder& builder, const ValueIds& inputs) const {
  const Dims q_shape = builder.shape(inputs[0]);
  const DType dtype = builder.dtype(inputs[0]);
  const auto widen = [&](int i) { return builder.cast(inputs[i], accumulator_for(dtype)); };
  const ValueId q = builder.binary(BinaryKind::Mul, widen(0), scale);
  const ValueId k = repeat_heads(builder, widen(1), q_shape[1]);
  const ValueId v = repeat_heads(builder, widen(2), q_shape[1]);
  ValueId scores = builder.add(MatMul{}, {q, builder.transpose(k, {0, 1, 3, 2})});
  if (inputs.size() > 3 && inputs[3] != ValueId::None) {
    scores = builder.binary(BinaryKind::Add, scores, widen(3));
  }
  const ValueId weights = attention_weights(builder, scores, zero_masked_rows);
  // Sizes that guards make equal may be spelled differently; the result has the inferred spelling.
  const Dims shape = {q_shape[0], q_shape[1], q_shape[2], builder.shape(v)[3]};
  return {builder.cast(builder.reshape(builder.add(MatMul{}, {weights, v}), shape), dtype)};
}

double Attention::flops(const Types& inputs, const Types& outputs) const {
  const auto keys = static_cast<double>(inputs[1].shape[2].value());
  return 2 * keys * (count_elements(inputs[0].shape) + count_elements(outputs[0].shape));
}

}  // namespace offramp::ir
