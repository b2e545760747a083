// GroupQueryAttention: the attention of the decoders that ONNX Runtime's tools write.

#include "formats/onnx/ops/cache_coding.hpp"
#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::onnx {
namespace {

Heads group_query_inputs(Node& node) {
  Heads heads = grouped_heads(node, node.input(0), node.optional_input(1), node.optional_input(2));
  const double epsilon = node.real("qk_norm_epsilon", 1e-6F);
  const ir::Norm query_norm{3, node.real("q_norm_epsilon", epsilon), false};
  const ir::Norm key_norm{3, node.real("k_norm_epsilon", epsilon), false};
  if (node.has_input(14)) {
    heads.q = heads.q.apply(query_norm, {node.input(14)});
    heads.k = heads.k.apply(key_norm, {node.input(15)});
  }
  return heads;
}

/// [B, Sq]: the positions by which the queries turn, if they lie at `places` in the sequence.
Wire rotary_positions(Node& node, Wire places, const Dim& total) {
  if (!node.has_input(9)) {
    return places;
  }
  const Dim& length = places.size(1);
  const Wire given = node.input(9).of_rank(2).narrow(1, 0, length);
  if (node.has_input(16)) {
    return given;
  }
  // A first prompt counts on from the first position that is given.
  const Wire is_first_prompt = equal(places.scalar_of(length), places.scalar_of(total));
  return where(is_first_prompt, given.flatten().at(0, 0) + places.iota(length), given);
}

/// How many of its first `count` positions a sliding cache has dropped. When it overflows, it drops
/// all that the window no longer needs.
Wire evicted(Node& node, Wire count) {
  const Dim& capacity = node.input(3).size(2);
  const std::int64_t window = node.integer("local_window_size", -1);
  node.require_at_least(window, 1, "the window of a sliding cache");
  node.require_at_least(capacity, window, "the capacity of a sliding cache");
  const Wire at_once = count.scalar_of(capacity - window + 1);
  const Wire excess = (count - count.scalar_of(capacity)).apply(BinaryKind::Max, 0.0);
  return (excess + at_once + -1) / at_once * at_once;
}

/// `length` places along `axis`, from a start for each sample. The last repeats past the end.
Wire from_each_start(Wire x, int axis, Wire starts, const Dim& length) {
  Dims shape = x.shape();
  shape[0] = starts.size(0);
  const Wire source = x.broadcast(shape);
  shape[axis] = length;
  const Wire places = (starts.along(0, 4) + starts.iota(length).along(axis, 4))
                          .apply(BinaryKind::Min, starts.scalar_of(x.size(axis) - 1));
  return source.apply(ir::GatherElements{axis}, {places.broadcast(shape)});
}

/// The scores, or with `qk_output` 2 their softmax. Both are zero for keys that a query cannot see.
Wire shown_scores(const Node& node, const ir::CachedAttention& attention, Wire scores, Wire places,
                  Wire ends, Wire sinks) {
  const Wire rows = ends.iota(scores.size(3));
  const Wire distance = places.unsqueeze(1).unsqueeze(3) - rows;
  Wire visible = rows < ends.along(0, 4);
  if (attention.is_causal) {
    visible = visible & (rows.scalar(0) <= distance);
  }
  if (attention.window > 0) {
    visible = visible & (distance < rows.scalar_of(attention.window));
  }
  if (node.integer("qk_output", 0) == 2) {
    Wire all = where(visible, scores, scores.scalar(blocked));
    if (sinks) {
      all = concat({all, sinks.widened().along(1, 4).broadcast(joined(all.sizes(0, 3), {1}))}, 3);
    }
    scores = all.apply(ir::Softmax{3}).narrow(3, 0, scores.size(3));
  }
  return where(visible, scores, scores.scalar(0));
}

/// Input 10, with a column for each of `length` rows. `dropped` is absent unless the cache slides.
Wire bias_for_rows(Node& node, const Dim& total, const Dim& length, Wire dropped) {
  if (!node.has_input(10)) {
    return {};
  }
  const Wire bias = node.input(10).of_rank(4);
  if (dropped) {
    return from_each_start(bias, 3, dropped, length);
  }
  return bias.broadcast(joined(bias.sizes(0, 3), {total}))
      .apply(ir::Pad{ir::PadMode::Constant, Dims(4, 0), {0, 0, 0, length - total}},
             {bias.scalar(0)});
}

Outputs group_query_attention(Node& node) {
  node.ignore({"qk_output"});  // It shapes only the fourth output.
  const bool slides = node.flag("sliding_window_cache");
  if (slides && node.has_output(3)) {
    fail<UnsupportedError>("the qk output of a sliding cache is not supported");
  }
  auto [q, k, v] = group_query_inputs(node);
  const Dim total = dim_of(node.input(6));
  const auto per_sample = [&](int i) {
    return node.input(i).cast(DType::Int64).reshape({node.input(0).size(0)});
  };
  const Wire ends = per_sample(5) + 1;
  // A first prompt is padded on the right, so it starts at zero however short a sample is.
  const auto start_of = [&](Wire fresh) {
    const Wire count = node.has_input(16) ? per_sample(16) : ends.scalar_of(fresh.size(2));
    return (ends - count).apply(BinaryKind::Max, 0.0);
  };
  // A layer that borrows another's cache brings queries, but no keys.
  const Wire earlier = start_of(k);
  const Wire places = start_of(q).unsqueeze(1) + q.iota(q.size(2));
  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Wire positions = rotary_positions(node, places, total);
    const Wire cosines = node.input(7).gather(0, positions);
    const Wire sines = node.input(8).gather(0, positions);
    q = rotate(q, cosines, sines, interleaved);
    k = rotate(k, cosines.narrow(1, 0, k.size(2)), sines.narrow(1, 0, k.size(2)), interleaved);
  } else {
    node.ignore_inputs({7, 8, 9});
  }

  // A sliding cache first grows by the new rows, and drops old ones after they have been read.
  const Dim capacity = node.has_input(3) ? node.input(3).size(2) : 0;
  const Dim length = slides ? capacity + k.size(2) : max(total, capacity);
  const Wire dropped = slides ? evicted(node, earlier) : Wire();
  const auto row_of = [&](Wire position) { return slides ? position - dropped : position; };
  Wires caches;
  Wires presents;
  for (const int i : {0, 1}) {
    const Wire rows = i == 0 ? k : v;
    const CacheCoding coding(node, i, rows, 12, node.integer("kv_cache_bit_width", 8) == 4);
    const Wire cache = coding.encode(rows).apply(ir::CacheAppend{length},
                                                 {row_of(earlier), node.optional_input(3 + i)});
    caches.push_back(coding.decode(cache));
    presents.push_back(slides ? from_each_start(cache, 2, row_of(evicted(node, ends)), capacity)
                              : cache);
  }

  const Wire bias = bias_for_rows(node, total, length, dropped);
  const bool is_smooth = node.integer("smooth_softmax", 0) > 0;
  const Wire sinks = node.has_input(11) ? node.input(11).cast(q.dtype())
                     : is_smooth        ? q.scalar(0).broadcast({q.size(1)})
                                        : Wire();
  const ir::CachedAttention attention{{attention_scale(node, q), ir::ZeroRows::Masked},
                                      node.flag("causal", true),
                                      node.integer("local_window_size", -1),
                                      node.real("softcap", 0)};
  // The padding of a chunk counts as rows, which only its own queries see.
  const Wire last = node.has_input(16) ? earlier + ends.scalar_of(q.size(2)) : ends;
  const Wire y = q.apply(attention, {caches[0], caches[1], bias, {}, row_of(last), sinks});
  Wires outputs = {merge_heads(y), presents[0], presents[1]};
  if (node.has_output(3)) {
    const Wire scores = attention_stages(node, q, caches[0], bias).biased.narrow(3, 0, total);
    outputs.push_back(shown_scores(node, attention, scores, places, ends, sinks).cast(q.dtype()));
  }
  return outputs;
}

constexpr OpEntry group_query_attention_table[] = {
    {"GroupQueryAttention", group_query_attention, microsoft_domain},
};

}  // namespace

const OpTable group_query_attention_ops = group_query_attention_table;

}  // namespace offramp::onnx
