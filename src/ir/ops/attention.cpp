#include "ir/ops/attention.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "ir/builder.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {

std::string_view to_string(ZeroRows rows) {
  constexpr auto names = std::to_array<std::string_view>({"None", "Masked", "NotFinite"});
  return names[static_cast<std::size_t>(rows)];
}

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

ValueId attention_weights(Builder& builder, ValueId scores, ZeroRows zero_rows) {
  const ValueId weights = builder.add(Softmax{3}, {scores});
  if (zero_rows == ZeroRows::None) {
    return weights;
  }
  const ValueId zero = builder.scalar(0, builder.dtype(scores));
  if (zero_rows == ZeroRows::NotFinite) {
    return builder.select(builder.unary(UnaryKind::IsNan, weights), zero, weights);
  }
  const ValueId largest = builder.add(Reduce{ReduceKind::Max, {3}}, {scores});
  const ValueId masked =
      builder.binary(BinaryKind::Equal, largest, -std::numeric_limits<double>::infinity());
  return builder.select(masked, zero, weights);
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
  for (const int i : {3, 4}) {
    if (inference.has_input(i)) {
      const Type& mask = inference.input(i);
      require_dtype(mask, i == 3 ? q.dtype : DType::Bool, "the mask");
      require_rank(mask, 4, "the mask");
      inference.require_broadcasts_to(mask.shape, {q.shape[0], q.shape[1], q.shape[2], k.shape[2]},
                                      "the mask");
    }
  }
  return {{q.dtype, {q.shape[0], q.shape[1], q.shape[2], v.shape[3]}}};
}

ValueIds Attention::expand(Builder& builder, const ValueIds& inputs) const {
  // Shrinking comes before the product and growing after it, so that neither causes an overflow.
  const bool scales_queries = std::abs(scale) < 1;
  const auto has_input = [&](int i) {
    return i < std::ssize(inputs) && inputs[i] != ValueId::None;
  };
  const Dims q_shape = builder.shape(inputs[0]);
  const DType dtype = builder.dtype(inputs[0]);
  const DType wide = accumulator_for(dtype);
  const auto widen = [&](int i) { return builder.cast(inputs[i], wide); };
  const auto scaled = [&](ValueId x, bool is_due) {
    return is_due && scale != 1 ? builder.binary(BinaryKind::Mul, x, scale) : x;
  };
  const ValueId q = scaled(widen(0), scales_queries);
  const ValueId k = repeat_heads(builder, widen(1), q_shape[1]);
  const ValueId v = repeat_heads(builder, widen(2), q_shape[1]);
  ValueId scores =
      scaled(builder.add(MatMul{}, {q, builder.transpose(k, {0, 1, 3, 2})}), !scales_queries);
  if (has_input(4)) {
    scores = builder.select(inputs[4], scores, builder.scalar(fill, wide));
  }
  if (has_input(3)) {
    scores = builder.binary(BinaryKind::Add, scores, widen(3));
  }
  const ValueId weights = attention_weights(builder, scores, zero_rows);
  // Sizes that guards make equal may be spelled differently; the result has the inferred spelling.
  const Dims shape = {q_shape[0], q_shape[1], q_shape[2], builder.shape(v)[3]};
  return {builder.cast(builder.reshape(builder.add(MatMul{}, {weights, v}), shape), dtype)};
}

double Attention::flops(const Types& inputs, const Types& outputs) const {
  const auto keys = static_cast<double>(inputs[1].shape[2].value());
  return 2 * keys * (count_elements(inputs[0].shape) + count_elements(outputs[0].shape));
}

}  // namespace offramp::ir
