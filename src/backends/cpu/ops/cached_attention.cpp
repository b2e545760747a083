#include "backends/cpu/ops/cached_attention.hpp"

#include <cmath>
#include <numeric>

#include "backends/cpu/engine/formula.hpp"
#include "backends/cpu/engine/wide_scalars.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// Shrinking comes before the product and growing after it, so that neither causes an overflow.
bool scales_before_product(const ir::CachedAttention& op) {
  return std::abs(op.plain.scale) < 1;
}

}  // namespace

CachedAttentionProblem::CachedAttentionProblem(Planner& planner, const ir::Node& node,
                                               const ir::CachedAttention& op)
    : op(op) {
  const View q = with_adjacent_columns(planner, node.inputs[0]);
  const View k = with_adjacent_columns(planner, node.inputs[1]);
  const View v = with_adjacent_columns(planner, node.inputs[2]);
  batch = q.shape[0];
  heads = q.shape[1];
  heads_per_key = heads / k.shape[1];
  query_count = q.shape[2];
  capacity = k.shape[2];
  key_size = k.shape[3];
  value_size = v.shape[3];
  cache_type = k.dtype;
  queries = Heads::of(q);
  keys = Heads::of(k);
  values = Heads::of(v);
  masks = {planner, node, {batch, heads, query_count, capacity}, op.plain.fill};
  ends = planner.layout().input(node.inputs[ir::CachedAttention::ends_input]).broadcast_to({batch});
  sinks = planner.dense_input(node.input(ir::CachedAttention::sinks_input));
  // With the heads side by side, merging them afterwards is free.
  out = Heads::of(planner.layout().output(node.output(), {0, 2, 1, 3}));
}

Index CachedAttentionProblem::parts_for(Index threads) const {
  const Index whole = batch * key_heads();
  return whole >= 4 * threads ? 1 : threads / std::gcd(threads, whole);
}

CachedAttentionProblem::Rows CachedAttentionProblem::visible(const Frame& frame, Index sample,
                                                             Index first, Index last) const {
  const Index end = std::clamp<Index>(
      frame.at<std::int64_t>(ends.location)[sample * ends.strides[0]], 0, capacity);
  const Index start = std::max<Index>(end - query_count, 0);
  const Index stop = op.is_causal ? std::min(end, start + last + 1) : end;
  return {op.window > 0 ? std::clamp<Index>(start + first - op.window + 1, 0, stop) : 0, stop};
}

void CachedAttentionProblem::load_queries(const Frame& frame, Index sample, Index head, Index first,
                                          Index count, float* to) const {
  scale_rows(frame.kernels(),
             {queries.at(frame, sample, head, first), queries.row_stride, nullptr, count, key_size},
             scales_before_product(op) ? op.plain.scale : 1, to, key_size);
}

RowSet CachedAttentionProblem::load_rows(const Frame& frame, const Heads& cache, Index size,
                                         Index sample, Index head, Rows rows, float* room) const {
  const Index count = rows.end - rows.first;
  if (cache_type == DType::Float32) {
    return {cache.at(frame, sample, head, rows.first), cache.row_stride, nullptr, count, size};
  }
  const Conversions::Widen widen = widener_for(frame.kernels().conversions, cache_type);
  const Index at_once = cache.row_stride == size ? count : 1;
  for (Index row = 0; row < count; row += at_once) {
    const auto* from = cache.at<std::byte>(frame, sample, head, rows.first + row);
    widen != nullptr ? widen(from, at_once * size, room + row * size)
                     : load_floats(cache_type, from, 1, at_once * size, room + row * size);
  }
  return {room, size, nullptr, count, size};
}

void CachedAttentionProblem::weigh(const Frame& frame, Index sample, Index head, Index query,
                                   Rows scored, float* scores) const {
  const Kernels& kernels = frame.kernels();
  const Rows seen = visible(frame, sample, query, query);
  float* const own = scores + seen.first;
  Index size = seen.end - seen.first;
  const auto scale = [&](double factor) {
    scale_rows(kernels, {own, 0, nullptr, 1, size}, factor, own, 0);
  };
  if (!scales_before_product(op) && op.plain.scale != 1) {
    scale(op.plain.scale);
  }
  if (op.softcap > 0) {
    scale(1 / op.softcap);
    kernels.map(MapKind::Tanh)({{{{own}}}, own, 0, 1, size});
    scale(op.softcap);
  }
  const float* mask = masks.apply(frame, sample, head, query, seen.first, own, size);
  if (const float* sink = frame.at(sinks)) {
    if (mask != nullptr) {
      kernels.map(MapKind::Add)({{{{own}, {std::exchange(mask, nullptr)}}}, own, 0, 1, size});
    }
    own[size++] = sink[head];
  }
  kernels.softmax_row({.in = own,
                       .out = own,
                       .size = size,
                       .mask = mask,
                       .zero_if_masked = op.plain.zero_rows != ir::ZeroRows::None,
                       .zero_if_nan = op.plain.zero_rows == ir::ZeroRows::NotFinite});
  std::fill(scores + scored.first, own, 0.0F);
  std::fill(scores + seen.end, scores + scored.end, 0.0F);
}

PlanFunction lower_cached_attention(Lowering& lowering) {
  lowering.require_float32();
  if (const DType dtype = lowering.input_type(1).dtype;
      bit_width(dtype) != 16 && dtype != DType::Float32) {
    fail<UnsupportedError>("the attention kernel takes no cache of {}", dtype);
  }
  return [op = *lowering.op().as<ir::CachedAttention>()](Planner& planner, const ir::Node& node) {
    const CachedAttentionProblem problem(planner, node, op);
    const bool is_prompt = problem.query_count >= min_packed_queries;
    planner.add(is_prompt ? "cached attention" : "cached attention decoding",
                flushing_denormals(is_prompt ? plan_prompt_attention(planner, problem)
                                             : plan_decoding_attention(planner, problem)));
  };
}

}  // namespace offramp::cpu
