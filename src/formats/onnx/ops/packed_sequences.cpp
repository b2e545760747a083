#include "formats/onnx/ops/packed_sequences.hpp"

#include "formats/onnx/ops/checks.hpp"
#include "ir/loop_builder.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/sequence.hpp"

namespace offramp::onnx {

PackedSequences sequences_of_lengths(Wire lengths, const Dim& total) {
  const Wire starts = lengths.apply(ir::Cumulative{ir::ReduceKind::Sum, 0, true});
  const Wire beginnings = starts.scalar(0)
                              .broadcast({total + 1})
                              .apply(ir::ScatterElements{0, BinaryKind::Add},
                                     {starts, starts.scalar(1).broadcast(starts.shape())});
  const Wire owners =
      beginnings.narrow(0, 0, total).apply(ir::Cumulative{ir::ReduceKind::Sum, 0}) + -1;
  return {starts, lengths, owners, starts.iota(total) - starts.gather(0, owners)};
}

PackedSequences sequences_at_offsets(Wire offsets, const Dim& total) {
  ir::Builder& builder = offsets.builder();
  ir::require_indices(offsets.type(), "the cumulative lengths");
  builder.require_at_least(offsets.of_rank(1).size(0), 1, "the number of cumulative lengths");
  const Dim count = max(offsets.size(0) - 1, 0);
  const Wire all = offsets.cast(DType::Int64);
  const Wire lengths = all.narrow(0, 1, count) - all.narrow(0, 0, count);
  const Wire is_in_order =
      concat({equal(all.narrow(0, 0, 1), all.scalar(0)), all.scalar(0) <= lengths,
              equal(all.narrow(0, count, 1), all.scalar_of(total))},
             0);
  return sequences_of_lengths(
      checked(lengths, is_in_order,
              "cumulative lengths that do not rise from 0 to the token count"),
      total);
}

Wire elements_of(Wire sequence, Wire starts, Wire lengths) {
  // Only the length becomes a size, so that sequences of one length share a plan.
  return starts.gather(0, sequence) + starts.iota(max(dim_of(lengths.gather(0, sequence)), 0));
}

Wires for_each_sequence(const PackedSequences& sequences, const ir::Type& rows,
                        const Wires& captured, const SequenceBody& body) {
  const Wire starts = sequences.starts;
  const auto step = [&](const ir::Iteration& now) {
    Wires results = body(now.number, elements_of(now.number, now.captured[0], now.captured[1]),
                         {now.captured.begin() + 2, now.captured.end()});
    results[0] = now.carried[0].apply(ir::SequenceInsert{}, {results[0]});
    results.insert(results.begin(), now.condition);
    return results;
  };
  const Wire no_rows = starts.scalar(0).cast(rows.dtype).broadcast({0, rows.shape[1]});
  Wires results = add_loop(starts.builder(), {starts.scalar_of(starts.size(0)),
                                              {},
                                              {no_rows.apply(ir::MakeSequence{})},
                                              joined(Wires{starts, sequences.lengths}, captured),
                                              step});
  results[0] = results[0].apply(ir::JoinSequence{0}).reshape(rows.shape);
  return results;
}

std::int64_t update_capacity(const Node& node) {
  constexpr std::int64_t largest = 8;
  const std::int64_t capacity = node.integer("state_update_capacity", 0);
  if (capacity < 0 || capacity > largest) {
    fail<ModelError>("expected a state_update_capacity from 0 to {}, found {}", largest, capacity);
  }
  return capacity;
}

Wire first_rows(const PackedSequences& sequences, Wire rows, Wire counts, const Dim& capacity) {
  rows.builder().require_equal(counts.of_rank(1).size(0), sequences.starts.size(0),
                               "the number of capture counts");
  const Wire places = rows.iota(capacity);
  const Wire ends = counts.cast(DType::Int64).apply(BinaryKind::Min, sequences.lengths);
  const Wire sources = where(places < ends.unsqueeze(1), sequences.starts.unsqueeze(1) + places,
                             places.scalar_of(rows.size(0)));
  return concat({rows, rows.scalar(0).broadcast({1, rows.size(1)})}, 0).gather(0, sources);
}

}  // namespace offramp::onnx
