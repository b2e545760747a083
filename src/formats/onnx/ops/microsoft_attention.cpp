// The attention ops that ONNX Runtime's tools write.

#include <cmath>

#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/quantization.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/gather.hpp"

namespace offramp::onnx {
namespace {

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

Wire with_masks(Node& node, const Heads& heads, const Dim& past, Wire mask, Wire bias) {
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
  return bias;
}

/// The rows of a past that count: all, unless input `i` gives their number.
Dim filled_rows(Node& node, Wire past, int i) {
  if (!past || !node.has_input(i)) {
    return past ? past.size(-2) : 0;
  }
  const Dim rows = dim_of(node.input(i));
  node.require_at_least(rows, 0, "the past length");
  return rows;
}

/// The present of a buffer that is shared with the past: `rows`, and then the rest of the past.
Wire written_over(Wire past, Wire rows) {
  past.builder().require_at_least(past.size(2), rows.size(2), "the capacity of the past");
  return concat({rows, past.narrow(2, rows.size(2), past.size(2) - rows.size(2))}, 2)
      .reshape(past.shape());
}

/// The filled rows that each beam of a search has inherited. `origins` is [batch, beam, row].
Wire inherited_rows(Wire rows, Wire origins) {
  const Dims by_beam = joined(origins.of_rank(3).sizes(0, 2), rows.sizes_from(1));
  const Wire beams = origins.narrow(2, 0, rows.size(2)).unsqueeze(2).unsqueeze(4);
  return rows.reshape(by_beam)
      .apply(ir::GatherElements{1}, {beams.broadcast(by_beam)})
      .reshape(rows.shape());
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
  const bool shares_buffer = node.flag("past_present_share_buffer") && past;
  const Dim filled = shares_buffer ? filled_rows(node, past, 6) : past ? past.size(3) : 0;
  node.ignore({"rotary_embedding_dim"});
  const Dims widths = node.has("qkv_hidden_sizes") ? to_dims(node.integers("qkv_hidden_sizes"))
                                                   : Dims(3, floor_div(all.size(2), 3));
  require_count(widths.size(), 3, "hidden sizes");
  const auto part = [&](const Dim& start, const Dim& width) {
    return split_heads(all.narrow(2, start, width), node.integer("num_heads"));
  };
  Heads heads{part(0, widths[0]), part(widths[0], widths[1]),
              part(widths[0] + widths[1], widths[2])};
  if (node.flag("do_rotary")) {
    heads.q = rotate_by_position(node, heads.q, filled);
    heads.k = rotate_by_position(node, heads.k, filled);
  }
  if (past) {
    heads.k = concat({past.at(0, 0).narrow(2, 0, filled), heads.k}, 2);
    heads.v = concat({past.at(0, 1).narrow(2, 0, filled), heads.v}, 2);
  }
  const auto& [q, k, v] = heads;
  const Wire y = merge_heads(attend(node, q, k, v, with_masks(node, heads, filled, mask, bias)));
  const auto present = [&](int i, Wire rows) {
    return (shares_buffer ? written_over(past.at(0, i), rows) : rows).unsqueeze(0);
  };
  return {y, node.has_output(1) ? concat({present(0, k), present(1, v)}, 0) : Wire()};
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
  const Dim filled = filled_rows(node, node.optional_input(6), 8);
  Wires presents = {heads.k, heads.v};
  for (int i = 0; i < 2 && node.has_input(6); ++i) {
    Wire& rows = i == 0 ? heads.k : heads.v;
    const Wire past = node.input(6 + i);
    const Wire own = past.narrow(2, 0, filled);
    const Wire all = concat({own, rows}, 2);
    presents[i] = node.has_input(8) ? written_over(past, all) : all;
    rows = node.has_input(9) ? concat({inherited_rows(own, node.input(9)), rows}, 2) : all;
  }
  const auto& [q, k, v] = heads;
  const Wire bias = with_masks(node, heads, filled, node.optional_input(4), node.optional_input(5));
  return {merge_heads(attend(node, q, k, v, bias)), presents[0], presents[1],
          node.has_output(3) ? attention_stages(node, q, k, bias).biased.cast(q.dtype()) : Wire()};
}

Outputs microsoft_rotary_embedding(Node& node) {
  // It only lets the input be longer than the tables, which is always allowed here.
  node.ignore({"is_packed_batching"});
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
  node.ignore({"is_packed_batching"});  // As for RotaryEmbedding.
  const Wire input = node.input(0);
  const Ints sections = node.integers("mrope_section");
  require_count(sections.size(), 3, "sections");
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
    const Wire rows = node.input(i).narrow(1, 0, pairs).gather(0, node.input(1).of_rank(3));
    const Wire all = rows.widened() * node.real("scale", 1);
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
    {"MRotaryEmbedding", multimodal_rotary_embedding, microsoft_domain},
    {"MultiHeadAttention", multi_head_attention, microsoft_domain},
    {"QAttention", in_float32<quantized_attention, 2>, microsoft_domain},
    {"RotaryEmbedding", microsoft_rotary_embedding, microsoft_domain},
};

}  // namespace

const OpTable microsoft_attention_ops = microsoft_attention_table;

}  // namespace offramp::onnx
