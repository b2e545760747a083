// PagedAttention: the tokens of several sequences attend to caches that share a pool of pages. A
// pool is [page, row, head, column], and a table lists the pages of each sequence.

#include <array>

#include "formats/onnx/ops/cache_coding.hpp"
#include "formats/onnx/ops/checks.hpp"
#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/packed_sequences.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

/// Entry `index` of the table for each of `sequences`. It is negative for a page that is unmapped.
Wire page_at(Wire table, Wire sequences, Wire index) {
  return table.flatten().gather(0, (sequences * index.scalar_of(table.size(1))) + index);
}

/// Normalises and rotates the queries and keys of tokens that stand at `positions`.
Heads prepared_heads(Node& node, Wire positions) {
  const auto as_batch = [&](int i) {
    return node.has_input(i) ? node.input(i).of_rank(2).unsqueeze(0) : Wire();
  };
  auto [q, k, v] = grouped_heads(node, as_batch(0), as_batch(1), as_batch(2));
  const ir::Norm norm{3, node.real("qk_norm_epsilon", 1e-6F), false};
  if (node.has_input(12)) {
    q = q.apply(norm, {node.input(12)});
    k = k.apply(norm, {node.input(13)});
  }
  const bool interleaved = node.flag("rotary_interleaved");
  if (!node.flag("do_rotary")) {
    node.ignore_inputs({8, 9});
    return {q, k, v};
  }
  const Wire cosines = node.input(8).gather(0, positions.unsqueeze(0));
  const Wire sines = node.input(9).gather(0, positions.unsqueeze(0));
  return {rotate(q, cosines, sines, interleaved), rotate(k, cosines, sines, interleaved), v};
}

/// The coding of the keys' pool if `which` is 0, and of the values' if it is 1.
CacheCoding pool_coding(Node& node, int which, Wire rows) {
  const Name attribute = which == 0 ? "k_cache_dtype" : "v_cache_dtype";
  refuse_if(node.text(attribute, "") == "float4e2m1", "a cache of float4e2m1");
  const DType found = node.input(3 + which).dtype();
  const auto stated = node.choice<DType>(attribute, {{"", found},
                                                     {"float16", DType::Float16},
                                                     {"bfloat16", DType::BFloat16},
                                                     {"int8", DType::Int8},
                                                     {"float8e4m3fn", DType::Float8E4M3FN},
                                                     {"int4", DType::UInt8}});
  const bool is_packed = node.text(attribute, "") == "int4";
  const CacheCoding coding(node, which, rows, 14, is_packed);
  const bool holds_codes = is_packed || found == DType::Int8 || found == DType::Float8E4M3FN;
  if (found != stated || (coding.is_quantized() ? !holds_codes : found != rows.dtype())) {
    fail<ModelError>("a cache of {} does not fit the type of the rows, {} and the quant_type",
                     found, attribute);
  }
  return coding;
}

/// The row of the pools that each token is written to. It is negative if the token is left out.
Wire slots_of_tokens(Node& node, Wire table, Wire owners, Wire positions) {
  const Wire pool = node.input(3);
  if (node.has_input(10)) {
    const Wire slots = node.input(10).cast(DType::Int64).reshape(owners.shape());
    return checked(slots, slots < slots.scalar_of(pool.size(0) * pool.size(1)),
                   "slot_mapping entries beyond the cache");
  }
  const Wire page_size = table.scalar_of(pool.size(1));
  return (page_at(table, owners, positions / page_size) * page_size) +
         positions.apply(BinaryKind::Mod, page_size);
}

/// `rows` is [1, H, tokens, D]. Only the `written` tokens go to their `slots`.
Wire write_to_pool(Wire pool, Wire rows, Wire slots, Wire written) {
  if (is_half(rows.dtype())) {
    // Unless the rows are rounded expressly, the whole pool is widened to take them.
    rows = rows.widened().apply(ir::Cast{rows.dtype()});
  }
  const Wire targets = slots.gather(0, written).unsqueeze(1);
  const Wire page_size = slots.scalar_of(pool.size(1));
  return pool.apply(ir::ScatterNd{},
                    {concat({targets / page_size, targets.apply(BinaryKind::Mod, page_size)}, 1),
                     rows.squeeze(0).move_axis(1, 0).gather(0, written)});
}

/// [1, H, rows, D]: the `pages` end to end. The first page stands in for those that are unmapped.
Wire read_from_pool(Wire pool, Wire pages) {
  return pool.gather(0, pages.apply(BinaryKind::Max, 0.0))
      .reshape({1, pages.size(0) * pool.size(1), pool.size(2), pool.size(3)})
      .move_axis(1, 2);
}

/// The rows that the new tokens can see, with those of each sequence together.
struct Context {
  /// For each page.
  Wire pages;
  /// [1, 1, rows, 1].
  Wire is_mapped;
  /// For each sequence: its first row, the rows of its pages, and how many of those are filled.
  Wire starts;
  Wire lengths;
  Wire filled;
};

Context context_of(Wire table, Wire past, Wire fresh, const Dim& page_size, std::int64_t window) {
  const Wire size = table.scalar_of(page_size);
  const Wire zero = table.scalar(0);
  const Wire first = window > 0
                         ? (past - table.scalar_of(window - 1)).apply(BinaryKind::Max, zero) / size
                         : zero.broadcast(past.shape());
  const Wire filled = where(zero < fresh, past + fresh - (first * size), zero);
  const Wire counts = (filled + size + -1) / size;
  const Dim total = max(dim_of(sum(counts, {0})), 0);
  const PackedSequences used = sequences_of_lengths(counts, total);
  const Wire pages = page_at(table, used.owners, first.gather(0, used.owners) + used.places);
  const Wire is_mapped = (zero <= pages).unsqueeze(1).broadcast({total, page_size});
  return {pages, is_mapped.reshape({1, 1, total * page_size, 1}), used.starts * size, counts * size,
          filled};
}

/// [tokens, H * D]. The keys and values are those of the `context`.
Wire attend_by_sequence(const ir::CachedAttention& attention, const PackedSequences& tokens,
                        const Context& context, const Heads& heads, Wire sinks) {
  const auto attend_one = [&](Wire sequence, Wire own, const Wires& all) {
    const auto [q, k, v, is_mapped, starts, lengths, filled, sink] =
        std::array{all[0], all[1], all[2], all[3], all[4], all[5], all[6], all[7]};
    const Wire rows = elements_of(sequence, starts, lengths);
    const Wire y = q.gather(2, own).apply(
        attention, {k.gather(2, rows), v.gather(2, rows), Wire(), is_mapped.gather(3, rows),
                    filled.gather(0, sequence.unsqueeze(0)), sink});
    return Wires{merge_heads(y).squeeze(0)};
  };
  const auto& [q, k, v] = heads;
  return for_each_sequence(tokens, {q.dtype(), {q.size(2), q.size(1) * v.size(3)}},
                           {q, k, v, context.is_mapped.transposed(), context.starts,
                            context.lengths, context.filled, sinks},
                           attend_one)
      .front();
}

Outputs paged_attention(Node& node) {
  refuse_if(node.choice<bool>("kv_cache_layout", {{"SEPARATE", false}, {"LATENT", true}}),
            "the LATENT kv_cache_layout");
  for (const Name option : {"rotary_offset", "v_head_size"}) {
    refuse_if(node.flag(option), option);
  }
  node.ignore_inputs({16});  // Bounds on the lengths, from which CUDA sizes its launches.
  const PackedSequences tokens =
      sequences_at_offsets(node.input(5), node.input(0).of_rank(2).size(0));
  Wire past = node.input(6).of_rank(1).cast(DType::Int64);
  Wire table = node.input(7).of_rank(2).cast(DType::Int64);
  const Dims pool_shape = node.input(3).of_rank(4).shape();
  const Dim& page_size = pool_shape[1];
  node.require_at_least(page_size, 1, "the size of a block");
  for (const int axis : {0, 1}) {
    node.require_equal(node.input(4).of_rank(4).size(axis), pool_shape[axis],
                       fmt::format("axis {} of the value cache", axis));
  }
  node.require_equal(past.size(0), tokens.starts.size(0), "the number of past_seqlens");
  node.require_equal(table.size(0), past.size(0), "the number of rows of the block_table");
  past = checked(past,
                 (past.scalar(0) <= past) &
                     (past + tokens.lengths <= past.scalar_of(table.size(1) * page_size)),
                 "past_seqlens that are negative or overflow the block_table");
  table = checked(table, table < table.scalar_of(pool_shape[0]),
                  "block_table entries beyond the cache");

  const Wire positions = past.gather(0, tokens.owners) + tokens.places;
  const auto [q, k, v] = prepared_heads(node, positions);
  const ir::CachedAttention attention{{attention_scale(node, q), ir::ZeroRows::Masked, blocked},
                                      node.flag("is_causal", true),
                                      node.integer("local_window_size", -1),
                                      node.real("softcap", 0)};
  const Wire slots = slots_of_tokens(node, table, tokens.owners, positions);
  const Wire written = (slots.scalar(0) <= slots).apply(ir::NonZero{}).flatten();
  const Context context = context_of(table, past, tokens.lengths, page_size, attention.window);
  Wires pools;
  Wires seen;
  for (const int i : {0, 1}) {
    const Wire rows = i == 0 ? k : v;
    node.require_equal(rows.size(2), q.size(2), "the number of keys and values");
    const CacheCoding coding = pool_coding(node, i, rows);
    pools.push_back(write_to_pool(node.input(3 + i), coding.encode(rows), slots, written));
    const Wire read = coding.decode(read_from_pool(pools.back(), context.pages)).widened();
    seen.push_back(where(context.is_mapped, read, read.scalar(0)));
  }
  const Wire sinks = node.has_input(11) ? node.input(11).widened() : Wire();
  const Wire y =
      attend_by_sequence(attention, tokens, context, {q.widened(), seen[0], seen[1]}, sinks);
  return {y.cast(q.dtype()), pools[0], pools[1]};
}

constexpr OpEntry paged_attention_table[] = {
    {"PagedAttention", paged_attention, microsoft_domain},
};

}  // namespace

const OpTable paged_attention_ops = paged_attention_table;

}  // namespace offramp::onnx
