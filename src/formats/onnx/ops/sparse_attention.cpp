// SparseAttention: causal attention in which each block of queries sees only some blocks of keys.

#include "formats/onnx/ops/checks.hpp"
#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/scatter.hpp"

namespace offramp::onnx {
namespace {

/// [layouts, N, blocks]: the N chosen `rows` of Bool matrices that are stored as compressed sparse
/// rows. The whole matrices would be large for a long context.
Wire layout_rows(Wire offsets, Wire columns, Wire rows, const Dim& blocks) {
  const Wire starts = offsets.gather(1, rows).cast(DType::Int64).unsqueeze(2);
  const Wire ends = offsets.gather(1, rows + 1).cast(DType::Int64).unsqueeze(2);
  const Wire zero = rows.scalar(0);
  const Wire width = rows.scalar_of(blocks);
  const Wire is_sound = (zero <= starts) & (starts <= ends) & (ends - starts <= width) &
                        (ends <= rows.scalar_of(columns.size(1)));
  const Wire entries =
      checked(starts, is_sound, "block_row_indices that are out of order or range") +
      rows.iota(blocks);
  const Wire is_listed = entries < ends;
  const Wire sources =
      where(is_listed, entries, zero).reshape({starts.size(0), rows.size(0) * blocks});
  const Wire found = columns.apply(ir::GatherElements{1}, {sources}).cast(DType::Int64);
  const Wire given = where(is_listed, found.reshape(entries.shape()), zero);
  const Wire listed =
      checked(given, (zero <= given) & (given < width), "block_col_indices that are out of range");
  // What a row does not list goes to a spare column.
  return zero.cast(DType::Bool)
      .broadcast({starts.size(0), rows.size(0), blocks + 1})
      .apply(ir::ScatterElements{2}, {where(is_listed, listed, width), is_listed})
      .narrow(2, 0, blocks);
}

/// [B, H, S, length]: which keys the layouts show to queries that stand from `firsts` [B] on.
Wire keys_in_layout(Node& node, Wire q, Wire firsts, const Dim& total, const Dim& length) {
  const Dim block = node.integer("sparse_block_size");
  node.require_at_least(block, 1, "the sparse_block_size");
  const Wire offsets = node.input(5).of_rank(2);
  const Wire columns = node.input(6).of_rank(2);
  const Dim& layouts = offsets.size(0);
  const Dim blocks = max(offsets.size(1) - 1, 0);
  node.require_at_least(layouts, 1, "the number of layouts");
  node.require_equal(columns.size(0), layouts, "the number of layouts in block_col_indices");
  node.require_at_least(blocks * block, total, "the length that the layouts cover");
  const auto block_of = [&](Wire position) {
    return (position / position.scalar_of(block))
        .apply(BinaryKind::Min, position.scalar_of(blocks - 1));
  };
  const Dim touched = ceil_div(q.size(2), block) + 1;
  const Wire first = firsts.unsqueeze(1);
  const Wire rows = block_of(first + (q.iota(touched) * first.scalar_of(block))).flatten();
  const Wire row_of_query = block_of(first + q.iota(q.size(2))) - block_of(first) +
                            (q.iota(q.size(0)) * first.scalar_of(touched)).unsqueeze(1);
  return layout_rows(offsets, columns, rows, blocks)
      .gather(0, q.iota(q.size(1)).apply(BinaryKind::Mod, first.scalar_of(layouts)))
      .gather(1, row_of_query)
      .move_axis(0, 1)
      .gather(3, block_of(q.iota(length)));
}

Outputs sparse_attention(Node& node) {
  auto [q, k, v] =
      grouped_heads(node, node.input(0), node.optional_input(1), node.optional_input(2));
  const Dim total = dim_of(node.input(7));
  node.require_at_least(total, q.size(2), "the total_sequence_length");
  const Dim capacity = node.input(3).of_rank(4).size(2);
  const Wire given = node.input(8).cast(DType::Int64).reshape({q.size(0)});
  const Wire most = given.scalar_of(min(total, capacity + q.size(2)));
  const Wire ends = checked(given, (given.scalar(0) <= given) & (given <= most),
                            "key_total_sequence_lengths that are out of range");
  // A first prompt is padded on the right, so it starts at zero however short a sample is.
  const Wire firsts = (ends - ends.scalar_of(q.size(2))).apply(BinaryKind::Max, 0.0);
  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Wire positions = firsts.unsqueeze(1) + q.iota(q.size(2));
    const Wire cosines = node.input(9).gather(0, positions);
    const Wire sines = node.input(10).gather(0, positions);
    q = rotate(q, cosines, sines, interleaved);
    k = rotate(k, cosines, sines, interleaved);
  } else {
    node.ignore_inputs({9, 10});
  }
  const ir::CacheAppend append{max(total, capacity)};
  const Wire keys = k.apply(append, {firsts, node.input(3)});
  const Wire values = v.apply(append, {firsts, node.input(4)});
  const ir::CachedAttention attention{{attention_scale(node, q), ir::ZeroRows::Masked, blocked},
                                      true};
  const Wire seen = keys_in_layout(node, q, firsts, total, append.length);
  return {merge_heads(q.apply(attention, {keys, values, {}, seen, ends})), keys, values};
}

constexpr OpEntry sparse_attention_table[] = {
    {"SparseAttention", sparse_attention, microsoft_domain},
};

}  // namespace

const OpTable sparse_attention_ops = sparse_attention_table;

}  // namespace offramp::onnx
