#include "toolkits/gpu/lower/cached_attention.hpp"

#include <cmath>
#include <limits>

#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

using ir::BinaryKind;

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

/// Whether the query at `at`, an index into the scores, sees that row.
Scalar sees(Kernel& kernel, const CachedAttentionProblem& it, const Index& at) {
  const Scalar end = clamped_row(kernel, *it.ends, at[0], it.k.shape[2]);
  const Scalar count = kernel.size(it.q.shape[2]);
  const Scalar own = kernel.select(count < end, end - count, kernel.literal(0)) + at[2];
  Scalar seen = at[3] < end;
  if (it.op.is_causal) {
    seen = seen & kernel.binary(BinaryKind::LessEqual, at[3], own);
  }
  if (it.op.window > 0) {
    seen =
        seen & (own < at[3] + kernel.size(std::min(it.op.window, it.k.shape[2] + it.q.shape[2])));
  }
  return seen;
}

Scalar key_head(Kernel& kernel, const CachedAttentionProblem& it, Scalar head) {
  return kernel.quotient(head, it.q.shape[1] / it.k.shape[1]);
}

}  // namespace

Scalar clamped_row(Kernel& kernel, const View& rows, Scalar sample, std::int64_t most) {
  const Scalar found =
      kernel.binary(BinaryKind::Max, kernel.load(rows, {sample}), kernel.constant(0, DType::Int64));
  return kernel.cast(
      kernel.binary(BinaryKind::Min, found, kernel.cast(kernel.size(most), DType::Int64)),
      index_type);
}

CachedAttentionProblem CachedAttentionProblem::of(Site& site) {
  const auto* plain = anchor_of(site.node()).as<ir::Attention>();
  return {plain != nullptr ? ir::CachedAttention{*plain} : site.op<ir::CachedAttention>(),
          site.input(0),
          site.input(1),
          site.input(2),
          site.optional_input(3),
          site.optional_input(4),
          site.optional_input(ir::CachedAttention::ends_input),
          site.optional_input(ir::CachedAttention::sinks_input),
          site.result(order_for_readers(site), device::LayoutPlanner::Gaps::Forbidden)};
}

View CachedAttentionProblem::scores_in(Site& site) const {
  return site.temporary(arithmetic_type(q.dtype), {q.shape[0], q.shape[1], q.shape[2], k.shape[2]},
                        row_major(4));
}

Kernel CachedAttentionProblem::score_kernel(const View& scores) const {
  Kernel kernel;
  const Index at = kernel.parallel_axes(scores.shape, row_major(4));
  const Scalar column = kernel.axis(q.shape[3], AxisRole::Row);
  const Scalar seen = sees(kernel, *this, at);
  const auto number = [&](double value) { return kernel.constant(value, scores.dtype); };
  const Scalar key = kernel.cast(
      kernel.load(k, {at[0], key_head(kernel, *this, at[1]), at[3], column}, seen), scores.dtype);
  const Scalar query = kernel.load(q, {at[0], at[1], at[2], column}, seen);
  // Shrinking comes before the product and growing after it, so that neither causes an overflow.
  const Scalar scale = number(op.plain.scale);
  Scalar score = std::abs(op.plain.scale) < 1
                     ? kernel.reduce(ir::ReduceKind::Sum, query * scale * key, {column})
                     : kernel.reduce(ir::ReduceKind::Sum, query * key, {column}) * scale;
  if (op.softcap > 0) {
    score = kernel.unary(ir::UnaryKind::Tanh, score * number(1 / op.softcap)) * number(op.softcap);
  }
  if (keep) {
    score = kernel.select(kernel.load(*keep, at), score, number(op.plain.fill));
  }
  if (mask) {
    score = score + kernel.load(*mask, at);
  }
  kernel.store(scores, at, kernel.select(seen, score, number(hidden_score)));
  return kernel;
}

Kernel CachedAttentionProblem::mix_kernel(const View& scores) const {
  Kernel kernel;
  const Index at = kernel.parallel_axes(result.view.shape, row_major(4));
  const Scalar row = kernel.axis(k.shape[2], AxisRole::Row);
  const Index scored = {at[0], at[1], at[2], row};
  const auto number = [&](double value) { return kernel.constant(value, scores.dtype); };
  // The values come first, since the first access decides how the threads lie.
  const Scalar value =
      kernel.cast(kernel.load(v, {at[0], key_head(kernel, *this, at[1]), row, at[3]},
                              sees(kernel, *this, scored)),
                  scores.dtype);
  const Scalar score = kernel.load(scores, scored);
  const Scalar sink = sinks ? kernel.load(*sinks, {at[1]}) : number(hidden_score);
  const Scalar largest =
      kernel.binary(BinaryKind::Max, kernel.reduce(ir::ReduceKind::Max, score, {row}), sink);
  Scalar weight = kernel.unary(ir::UnaryKind::Exp, score - largest);
  Scalar total = kernel.reduce(ir::ReduceKind::Sum, weight, {row}) +
                 kernel.unary(ir::UnaryKind::Exp, sink - largest);
  if (op.plain.zero_rows != ir::ZeroRows::None) {
    const Scalar is_zero = op.plain.zero_rows == ir::ZeroRows::NotFinite
                               ? kernel.unary(ir::UnaryKind::IsNan, total)
                               : kernel.binary(BinaryKind::Equal, largest, number(hidden_score));
    weight = kernel.select(is_zero, number(0), weight);
    total = kernel.select(is_zero, number(1), total);
  }
  result.write(kernel, at, kernel.reduce(ir::ReduceKind::Sum, weight * value, {row}) / total);
  return kernel;
}

void CachedAttentionProblem::launch_passes(Site& site) const {
  const View scores = scores_in(site);
  site.target().launch("attention scores", score_kernel(scores));
  site.target().launch("attention values", mix_kernel(scores));
}

void lower_cached_attention(Site& site) {
  CachedAttentionProblem::of(site).launch_passes(site);
}

void lower_cache_write(Site& site) {
  const Formula rows = site.data();
  const View starts = site.input(1);
  const View old = site.input(ir::CacheWrite::cache_input);
  const View cache = site.result(row_major(4), device::LayoutPlanner::Gaps::Forbidden).view;
  if (!ir::writes_in_place(site.graph(), site.node())) {
    site.target().launch("copy", copy_kernel(old, cache));
  }
  Kernel kernel;
  const Index from = kernel.parallel_axes(rows.shape, row_major(4));
  Index to = from;
  to[2] = from[2] + clamped_row(kernel, starts, from[0], cache.shape[2] - rows.shape[2]);
  kernel.store(cache, to, rows.read(kernel, from));
  site.target().launch("cache write", std::move(kernel));
}

}  // namespace offramp::gpu
