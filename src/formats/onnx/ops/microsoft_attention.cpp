// The attention ops that ONNX Runtime's tools write.

#include <cmath>

#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/pad.hpp"

namespace offramp::onnx {
namespace {

struct Heads {
  Wire q;
  Wire k;
  Wire v;
};

void refuse_if(bool present, std::string_view feature) {
  if (present) {
    fail<UnsupportedError>("{} is not supported", feature);
  }
}

/// Which keys count: from lengths, from ends and starts, or from a mask of rank 2 to 4.
Wire allowed_keys(Wire mask, const Heads& heads) {
  const Dim batch = heads.q.size(0);
  const Dim total = heads.k.size(2);
  if (mask.rank() == 1) {
    const Wire keys = mask.iota(total).cast(mask.dtype());
    const Wire before_end = keys < mask.narrow(0, 0, batch).along(0, 4);
    if (mask.size(0) == batch) {
      return before_end;
    }
    const Dim has_starts = is_equal(mask.size(0), 2 * batch);
    const Wire starts = mask.narrow(0, has_starts * batch, batch) * mask.scalar_of(has_starts);
    return before_end & (starts.along(0, 4) <= keys);
  }
  const Wire allowed = mask.scalar(0) < mask;
  if (mask.rank() == 4) {
    return allowed.narrow(2, total - heads.q.size(2), heads.q.size(2)).narrow(3, 0, total);
  }
  return mask.rank() == 2 ? allowed.unsqueeze(1).unsqueeze(1) : allowed.unsqueeze(1);
}

Wire masked_attention(Node& node, const Heads& heads, const Dim& past, Wire mask, Wire bias) {
  const auto& [q, k, v] = heads;
  const double filter = node.real("mask_filter_value", -10000);
  if (mask) {
    bias = combine_biases(bias, bias_from(allowed_keys(mask, heads), q, filter));
  }
  if (node.flag("unidirectional")) {
    // A single query sees every key.
    const Dim offset = select(is_equal(q.size(2), 1), k.size(2), past);
    bias = combine_biases(bias, bias_from(causal_mask(q, k, offset), q, blocked));
  }
  return merge_heads(attend(node, q, k, v, bias));
}

/// Turns each head by its position, as GPT-NeoX does, with the usual base of 10,000.
Wire rotate_by_position(const Node& node, Wire x, const Dim& first) {
  const std::int64_t stated = node.integer("rotary_embedding_dim", 0);
  const std::int64_t pairs = (stated > 0 ? stated : Node::fixed(x.size(3))) / 2;
  const Wire steps = x.iota(pairs).cast(DType::Float32);
  const Wire rates =
      (steps * (-std::log(10'000.0) / static_cast<double>(pairs))).apply(UnaryKind::Exp);
  const Wire positions = x.iota(x.size(2)).cast(DType::Float32) + rates.scalar_of(first);
  const Wire angles = (positions.unsqueeze(1) * rates).unsqueeze(0);
  return rotate(x, angles.apply(UnaryKind::Cos), angles.apply(UnaryKind::Sin), false);
}

/// `all` holds the queries, keys and values side by side. The rest may be absent.
Outputs attend_to_projection(Node& node, Wire all, Wire mask, Wire past, Wire bias) {
  refuse_if(node.flag("past_present_share_buffer"), "past_present_share_buffer");
  node.ignore({"rotary_embedding_dim"});
  const Dims widths = node.has("qkv_hidden_sizes") ? to_dims(node.integers("qkv_hidden_sizes"))
                                                   : Dims(3, floor_div(all.size(2), 3));
  require_length(widths.size(), 3, "hidden sizes");
  const auto part = [&](const Dim& start, const Dim& width) {
    return split_heads(all.narrow(2, start, width), node.integer("num_heads"));
  };
  Heads heads{part(0, widths[0]), part(widths[0], widths[1]),
              part(widths[0] + widths[1], widths[2])};
  if (node.flag("do_rotary")) {
    heads.q = rotate_by_position(node, heads.q, past ? past.size(3) : 0);
    heads.k = rotate_by_position(node, heads.k, past ? past.size(3) : 0);
  }
  if (past) {
    heads.k = concat({past.at(0, 0), heads.k}, 2);
    heads.v = concat({past.at(0, 1), heads.v}, 2);
  }
  const Wire y = masked_attention(node, heads, past ? past.size(3) : 0, mask, bias);
  return {y, node.has_output(1) ? concat({heads.k.unsqueeze(0), heads.v.unsqueeze(0)}, 0) : Wire()};
}

Outputs microsoft_attention(Node& node) {
  const Wire all = plus_optional(matmul(node.input(0), node.input(1)), node.optional_input(2));
  return attend_to_projection(node, all, node.optional_input(3), node.optional_input(4),
                              node.optional_input(5));
}

Outputs quantized_attention(Node& node) {
  const Wire sums =
      integer_product(node.input(0), node.optional_input(6), node.input(1), node.optional_input(7));
  const Wire scale = node.input(3) * node.input(4);
  return attend_to_projection(node, (sums.cast(scale.dtype()) * scale) + node.input(2),
                              node.optional_input(5), node.optional_input(8), {});
}

/// Q, K and V, whether they come apart or packed along an axis of their own.
Heads multi_head_inputs(Node& node) {
  const auto unpacked = [](Wire packed, int i) { return packed.at(3, i).transpose({0, 2, 1, 3}); };
  const Dim count = node.integer("num_heads");
  const Wire query = node.input(0);
  if (query.rank() == 5) {
    return {unpacked(query, 0), unpacked(query, 1), unpacked(query, 2)};
  }
  const Wire key = node.input(1);
  if (key.rank() == 5) {
    return {split_heads(query, count), unpacked(key, 0), unpacked(key, 1)};
  }
  return {split_heads(query, count), split_heads(key, count), split_heads(node.input(2), count)};
}

Outputs multi_head_attention(Node& node) {
  refuse_if(node.has_input(8) || node.has_input(9), "a shared key and value buffer");
  refuse_if(node.has_output(3), "the qk output");
  Heads heads = multi_head_inputs(node);
  // Keys and values that come split into heads were projected, and biased, before.
  const bool projected = node.has_input(1) && node.input(1).rank() == 4;
  Dim start = 0;
  for (Wire* part : {&heads.q, &heads.k, &heads.v}) {
    if (node.has_input(3) && (part == &heads.q || !projected)) {
      const Dims shape = {part->size(1), 1, part->size(3)};
      *part = *part + node.input(3).narrow(0, start, product(shape)).reshape(shape);
      start = start + product(shape);
    }
  }
  const Wire past = node.optional_input(6);
  if (past) {
    heads.k = concat({past, heads.k}, 2);
    heads.v = concat({node.input(7), heads.v}, 2);
  }
  return {masked_attention(node, heads, past ? past.size(2) : 0, node.optional_input(4),
                           node.optional_input(5)),
          heads.k, heads.v};
}

Heads group_query_inputs(Node& node) {
  const Dim query_heads = node.integer("num_heads");
  const Dim key_heads = node.integer("kv_num_heads");
  Heads heads;
  if (node.has_input(1)) {
    heads = {split_heads(node.input(0), query_heads), split_heads(node.input(1), key_heads),
             split_heads(node.input(2), key_heads)};
  } else {
    const Wire all = split_heads(node.input(0), query_heads + (2 * key_heads));
    heads = {all.narrow(1, 0, query_heads), all.narrow(1, query_heads, key_heads),
             all.narrow(1, query_heads + key_heads, key_heads)};
  }
  const double epsilon = node.real("qk_norm_epsilon", 1e-6F);
  const ir::Norm query_norm{3, node.real("q_norm_epsilon", epsilon), false};
  const ir::Norm key_norm{3, node.real("k_norm_epsilon", epsilon), false};
  if (node.has_input(14)) {
    heads.q = heads.q.apply(query_norm, {node.input(14)});
    heads.k = heads.k.apply(key_norm, {node.input(15)});
  }
  return heads;
}

/// [B, Sq]: the positions by which the queries turn, if they lie at `places` in the cache.
Wire rotary_positions(Node& node, Wire places, const Dim& total) {
  if (!node.has_input(9)) {
    return places;
  }
  // A first prompt counts on from the first position that is given.
  const Dim& length = places.size(1);
  const Wire given = node.input(9).of_rank(2).narrow(1, 0, length);
  const Wire is_first_prompt = equal(places.scalar_of(length), places.scalar_of(total));
  return where(is_first_prompt, given.flatten().at(0, 0) + places.iota(length), given);
}

Outputs group_query_attention(Node& node) {
  refuse_if(node.has_input(12) || node.has_input(13) ||
                node.text("k_quant_type", "NONE") != "NONE" ||
                node.text("v_quant_type", "NONE") != "NONE",
            "a quantised key and value cache");
  refuse_if(node.has_input(16) || node.flag("sliding_window_cache"), "a ragged or sliding cache");
  refuse_if(node.has_output(3), "the qk output");
  node.ignore({"kv_cache_bit_width", "qk_output"});  // These shape only what is refused above.
  auto [q, k, v] = group_query_inputs(node);
  const Dim total = node.dim(node.input(6));
  const Wire ends = node.input(5).cast(DType::Int64).reshape({q.size(0)}) + 1;
  // A first prompt is padded on the right, so it starts at zero however short a sample is.
  const auto start_of = [&](Wire fresh) {
    return (ends - ends.scalar_of(fresh.size(2))).apply(BinaryKind::Max, 0.0);
  };
  // A layer that borrows another's cache brings queries, but no keys.
  const Wire kept = start_of(k);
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
  const Dim length = max(total, node.has_input(3) ? node.input(3).size(2) : 0);
  const Wire keys = k.apply(ir::CacheAppend{length}, {kept, node.optional_input(3)});
  const Wire values = v.apply(ir::CacheAppend{length}, {kept, node.optional_input(4)});
  Wire bias = node.optional_input(10);
  if (bias) {
    bias = bias.broadcast(joined(bias.of_rank(4).sizes(0, 3), {total}))
               .apply(ir::Pad{ir::PadMode::Constant, Dims(4, 0), {0, 0, 0, length - total}},
                      {bias.scalar(0)});
  }
  const bool is_smooth = node.integer("smooth_softmax", 0) > 0;
  const Wire sinks = node.has_input(11) ? node.input(11).cast(q.dtype())
                     : is_smooth        ? q.scalar(0).broadcast({q.size(1)})
                                        : Wire();
  const ir::CachedAttention attention{{attention_scale(node, q), ir::ZeroRows::Masked},
                                      node.flag("causal", true),
                                      node.integer("local_window_size", -1),
                                      node.real("softcap", 0)};
  return {merge_heads(q.apply(attention, {keys, values, bias, {}, ends, sinks})), keys, values};
}

Outputs microsoft_rotary_embedding(Node& node) {
  refuse_if(node.flag("is_packed_batching"), "is_packed_batching");
  node.ignore({"scale"});  // ONNX Runtime, which defines the op, does not apply it.
  const Wire input = node.input(0);
  const std::int64_t stated = node.integer("num_heads", 0);
  const Wire x = split_heads(
      input, stated > 0 ? stated : floor_div(input.size(-1), 2 * node.input(2).size(1)));
  Wire positions = node.input(1);
  if (positions.rank() < 2) {
    positions = (positions.item() + x.iota(x.size(2))).unsqueeze(0);
  }
  const std::int64_t turning = node.integer("rotary_embedding_dim", 0);
  const auto angles = [&](int i) {
    return node.input(i)
        .gather(0, positions)
        .narrow(2, 0, floor_div(turning > 0 ? turning : x.size(3), 2));
  };
  const Wire y = rotate(x, angles(2), angles(3), node.flag("interleaved"));
  return input.rank() == 3 ? merge_heads(y) : y;
}

/// Each pair of a head turns by one of three positions: in time, in height or in width.
Outputs multimodal_rotary_embedding(Node& node) {
  refuse_if(node.flag("is_packed_batching") || node.real("scale", 1) != 1,
            "is_packed_batching or a scale");
  const Wire input = node.input(0);
  const Ints sections = node.integers("mrope_section");
  require_length(sections.size(), 3, "sections");
  const std::int64_t heads = node.integer("num_heads", 0);
  const Wire x =
      split_heads(input, heads > 0 ? heads : floor_div(input.size(-1), 2 * node.input(2).size(1)));
  const std::int64_t turning = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = floor_div(turning > 0 ? turning : x.size(3), 2);
  node.require_equal(sum(to_dims(sections)), pairs, "the sum of the sections");
  const Wire pair = x.iota(pairs);
  const auto is_below = [&](const Dim& bound) { return pair < pair.scalar_of(bound); };
  const auto takes_turn = [&](int i) {
    return equal(pair.apply(BinaryKind::Mod, 3), pair.scalar(i)) & is_below(Dim(sections[i]) * 3);
  };
  const auto angles = [&](int i) {
    const Wire all = node.input(i).narrow(1, 0, pairs).gather(0, node.input(1).of_rank(3));
    return node.flag("mrope_layout")
               ? where(takes_turn(1), all.at(0, 1),
                       where(takes_turn(2), all.at(0, 2), all.at(0, 0)))
               : where(is_below(sections[0]), all.at(0, 0),
                       where(is_below(Dim(sections[0]) + sections[1]), all.at(0, 1), all.at(0, 2)));
  };
  const Wire y = rotate(x, angles(2), angles(3), node.flag("interleaved"));
  return input.rank() == 3 ? merge_heads(y) : y;
}

constexpr OpEntry microsoft_attention_table[] = {
    {"Attention", microsoft_attention, microsoft_domain},
    {"GroupQueryAttention", group_query_attention, microsoft_domain},
    {"MRotaryEmbedding", multimodal_rotary_embedding, microsoft_domain},
    {"MultiHeadAttention", multi_head_attention, microsoft_domain},
    {"QAttention", in_float32<quantized_attention, 2>, microsoft_domain},
    {"RotaryEmbedding", microsoft_rotary_embedding, microsoft_domain},
};

}  // namespace

OpTable microsoft_attention_ops() {
  return microsoft_attention_table;
}

}  // namespace offramp::onnx
