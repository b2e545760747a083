#pragma once

#include <functional>

#include "formats/onnx/node.hpp"

// Sequences of different lengths that lie end to end along one axis, without padding.

namespace offramp::onnx {

/// All are Int64 vectors.
struct PackedSequences {
  /// For each sequence.
  Wire starts;
  Wire lengths;
  /// For each element: its sequence, and its index in that.
  Wire owners;
  Wire places;
};

/// The `lengths` must not be negative, and must add up to `total`.
PackedSequences sequences_of_lengths(Wire lengths, const Dim& total);
/// From `offsets`, which are checked to rise from 0 to `total`.
PackedSequences sequences_at_offsets(Wire offsets, const Dim& total);

/// The indices of the elements of one sequence.
Wire elements_of(Wire sequence, Wire starts, Wire lengths);

/// Takes the number of a sequence, the indices of its elements, and the captured values. Gives a
/// matrix with a row for each element, and then any values to stack.
using SequenceBody = std::function<Wires(Wire sequence, Wire elements, const Wires& captured)>;

/// Runs `body` for each sequence. Returns all the rows, which have the type of `rows`, and then the
/// stacks.
Wires for_each_sequence(const PackedSequences& sequences, const ir::Type& rows,
                        const Wires& captured, const SequenceBody& body);

/// The `state_update_capacity` of a recurrent op: how many steps of each sequence it can record, so
/// that a speculative decoder can replay those that it accepts.
std::int64_t update_capacity(const Node& node);
/// [B, capacity, width]: the first `counts` of each sequence's `rows`, and then zeros.
Wire first_rows(const PackedSequences& sequences, Wire rows, Wire counts, const Dim& capacity);

}  // namespace offramp::onnx
