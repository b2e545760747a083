#include "ir/ops/kv_cache.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "ir/ops/gather.hpp"
#include "ir/ops/support.hpp"
#include "ir/wire.hpp"

namespace offramp::ir {
namespace {

void require_row_numbers(Inference& inference, int input, std::string_view subject) {
  const Type& numbers = inference.input(input);
  require_dtype(numbers, DType::Int64, subject);
  require_rank(numbers, 1, subject);
  inference.require_broadcasts_to(numbers.shape, {inference.input(0).shape[0]}, subject);
}

/// Checks the inputs of either way to update a cache, and gives the type of `length` such rows.
Type cache_type(Inference& inference, const Dim& length) {
  Type type = inference.input(0);
  require_rank(type, 4, "the new rows");
  require_row_numbers(inference, 1, "the starts");
  if (inference.has_input(2)) {
    const Type& cache = inference.input(2);
    require_dtype(cache, type.dtype, "the cache");
    require_rank(cache, 4, "the cache");
    type.shape[2] = cache.shape[2];
    require_shape(inference, cache, type.shape, "the cache");
  }
  type.shape[2] = length;
  return type;
}

/// [B, 1, S, C]: which rows each query sees, of those that are `filled`.
Wire visible_rows(const CachedAttention& op, Wire filled, Wire ends, const Dim& queries) {
  const Wire rows = ends.iota(filled.size(3));
  const Wire first = (ends - ends.scalar_of(queries)).apply(BinaryKind::Max, 0.0);
  const Wire distance = first + ends.iota(queries).unsqueeze(1) - rows;
  const Wire visible = op.is_causal ? filled & (rows.scalar(0) <= distance) : filled;
  return op.window > 0 ? visible & (distance < rows.scalar_of(op.window)) : visible;
}

/// What no `Attention` can say: capped scores, and sinks. `operands` are its five inputs.
Wire attend_in_stages(const CachedAttention& op, const Wires& operands, Wire sinks) {
  Builder& builder = operands[0].builder();
  const Wire q = operands[0].widened();
  const auto for_each_head = [&](Wire x) {
    return Wire(builder, repeat_heads(builder, x.widened().id(), q.size(1)));
  };
  Wire scores = matmul(q * op.plain.scale, for_each_head(operands[1]).transposed());
  if (op.softcap > 0) {
    scores = (scores * (1 / op.softcap)).apply(UnaryKind::Tanh) * op.softcap;
  }
  if (operands[4]) {
    scores = where(operands[4], scores, scores.scalar(op.plain.fill));
  }
  scores = scores + operands[3].widened();
  const Dim rows = scores.size(3);
  if (sinks) {
    const Wire column = sinks.cast(q.dtype()).along(1, 4);
    scores = concat({scores, column.broadcast(joined(scores.sizes(0, 3), {1}))}, 3);
  }
  const Wire weights(builder, attention_weights(builder, scores.id(), op.plain.zero_rows));
  return matmul(weights.narrow(3, 0, rows), for_each_head(operands[2]))
      .reshape(joined(q.sizes(0, 3), {operands[2].size(3)}))
      .cast(operands[0].dtype());
}

}  // namespace

Types CacheAppend::infer(Inference& inference) const {
  return {cache_type(inference, length)};
}

ValueIds CacheAppend::expand(Builder& builder, const ValueIds& inputs) const {
  const Wire fresh(builder, inputs[0]);
  const Wire kept = Wire(builder, inputs[1]).unsqueeze(1);
  const Wire past = inputs.size() > 2 ? Wire(builder, inputs[2]) : Wire();
  const Wire zeros = fresh.scalar(0).broadcast({fresh.size(0), fresh.size(1), 1, fresh.size(3)});
  const Wire pool = past ? concat({past, fresh, zeros}, 2) : concat({fresh, zeros}, 2);
  const Wire rows = kept.iota(length);
  const Wire later = (rows - kept).apply(BinaryKind::Min, rows.scalar_of(fresh.size(2)));
  const Wire sources = where(rows < kept, rows, later + rows.scalar_of(past ? past.size(2) : 0));
  const Dims each_row = {fresh.size(0), fresh.size(1), length, 1};
  return {pool.apply(GatherNd{2}, {sources.unsqueeze(1).unsqueeze(3).broadcast(each_row)})
              .reshape({fresh.size(0), fresh.size(1), length, fresh.size(3)})
              .id()};
}

Types CacheWrite::infer(Inference& inference) const {
  require_rank(inference.input(cache_input), 4, "the cache");
  const Type type = cache_type(inference, inference.input(cache_input).shape[2]);
  inference.require_at_least(type.shape[2], inference.input(0).shape[2], "the capacity");
  return {type};
}

void CacheWrite::evaluate(Evaluation& evaluation) const {
  const Tensor& rows = strided_input(evaluation, 0);
  const std::vector<std::int64_t> starts = ints_of(evaluation, 1);
  const Tensor& cache = evaluation.allocate_output();
  copy_elements(strided_input(evaluation, cache_input), cache);
  const std::int64_t count = rows.shape()[2];
  for (std::int64_t sample = 0; sample < rows.shape()[0]; ++sample) {
    const std::int64_t start =
        std::clamp<std::int64_t>(starts[sample % starts.size()], 0, cache.shape()[2] - count);
    copy_elements(narrowed_view(rows, 0, sample, 1),
                  narrowed_view(narrowed_view(cache, 0, sample, 1), 2, start, count));
  }
}

bool writes_in_place(const Graph& partition, const Node& node) {
  const ValueId cache = node.inputs[CacheWrite::cache_input];
  return partition.producer(cache) == NodeId::None && partition.constant(cache) == nullptr &&
         partition.is_output(node.output());
}

Types CachedAttention::infer(Inference& inference) const {
  const Type& q = inference.input(0);
  require_float(inference.input(1), "K");
  require_dtype(inference.input(2), inference.input(1).dtype, "V");
  const std::array<Type, 2> widened = {
      {{q.dtype, inference.input(1).shape}, {q.dtype, inference.input(2).shape}}};
  const auto optional = [&](int i) {
    return inference.has_input(i) ? &inference.input(i) : nullptr;
  };
  Inference of_plain({&q, &widened[0], &widened[1], optional(3), optional(4)});
  Types result = plain.infer(of_plain);
  std::ranges::move(of_plain.guards(), std::back_inserter(inference.guards()));
  require_row_numbers(inference, ends_input, "the ends");
  if (inference.has_input(sinks_input)) {
    require_dtype(inference.input(sinks_input), q.dtype, "the sinks");
    require_shape(inference, inference.input(sinks_input), {q.shape[1]}, "the sinks");
  }
  return result;
}

ValueIds CachedAttention::expand(Builder& builder, const ValueIds& inputs) const {
  Wires operands = wires_of(builder, inputs);
  operands.resize(sinks_input + 1);
  const Wire q = operands[0];
  const Wire sinks = operands[sinks_input];
  const Wire capacity = operands[ends_input].scalar_of(operands[1].size(2));
  const Wire ends = operands[ends_input].apply(BinaryKind::Min, capacity).along(0, 4);
  const Wire filled = ends.iota(operands[1].size(2)) < ends;
  for (const int i : {1, 2}) {
    const Wire rows = operands[i].cast(q.dtype());
    operands[i] = where(filled.transposed(), rows, q.scalar(0)).reshape(rows.shape());
  }
  operands[3] =
      where(visible_rows(*this, filled, ends, q.size(2)), operands[3] ? operands[3] : q.scalar(0),
            q.scalar(-std::numeric_limits<double>::infinity()));
  operands.resize(operands[4] || softcap > 0 || sinks ? 5 : 4);
  return {softcap > 0 || sinks ? attend_in_stages(*this, operands, sinks).id()
                               : builder.add(plain, ids_of(operands))};
}

}  // namespace offramp::ir
