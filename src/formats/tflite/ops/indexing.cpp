// Ops that read or write the elements at given positions, or find positions.

#include <algorithm>
#include <limits>

#include "formats/tflite/ops/table.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"

namespace offramp::tflite {
namespace {

Wire indices_of(Node& node, int i) {
  const Wire indices = node.stored(i);
  return bit_width(indices.dtype()) < 32 ? indices.cast(DType::Int32) : indices;
}

Outputs gather(Node& node) {
  const Wire x = node.stored(0);
  const Wire indices = indices_of(node, 1);
  const int axis = x.axis(node.integer("axis"));
  const std::int64_t given = node.integer("batch_dims");
  const auto batch = static_cast<int>(given < 0 ? given + indices.rank() : given);
  if (batch == 0) {
    return x.gather(axis, indices);
  }
  if (batch < 0 || batch > std::min(axis, indices.rank())) {
    fail<ModelError>("batch_dims {} is out of range for axis {}", given, axis);
  }
  const Wire found = x.move_axis(axis, batch).apply(ir::GatherNd{batch}, {indices.unsqueeze(-1)});
  // The axes between the batch and `axis` have come after those of the indices.
  AxisOrder order = row_major(found.rank());
  std::rotate(order.begin() + batch, order.begin() + indices.rank(),
              order.begin() + indices.rank() + (axis - batch));
  return found.transpose(order);
}

Outputs gather_nd(Node& node) {
  return node.stored(0).apply(ir::GatherNd{}, {indices_of(node, 1)});
}

/// A quantised table stays so, and only the rows that are found become floats.
Outputs embedding_lookup(Node& node) {
  const Wire indices = indices_of(node, 0);
  const Wire rows = node.stored(1).gather(0, indices);
  const std::optional<Quantization>& parameters = node.input_tensor(1).quantization;
  if (!parameters || !is_float(node.output_tensor().dtype)) {
    return rows;
  }
  if (parameters->scale.rank() == 0) {
    return node.dequantized(1, rows);
  }
  if (parameters->block_size == 0 && parameters->axis != 0) {
    return node.input(1).gather(0, indices);
  }
  const auto for_rows = [&](const Tensor& parameter) {
    const Wire found = node.wire(parameter).cast(DType::Float32).gather(0, indices.of_rank(1));
    if (parameters->block_size == 0) {
      return found.along(0, rows.rank());
    }
    const Wire columns = indices.iota(rows.size(1));
    return found.gather(1, columns / columns.scalar_of(parameters->block_size));
  };
  return (rows.cast(DType::Float32) - for_rows(parameters->zero_point)) *
         for_rows(parameters->scale);
}

Wire filled(Wire like, double value, const Dims& shape) {
  return like.scalar(value).broadcast(shape);
}

/// Updates of one position add up.
Outputs scatter_nd(Node& node) {
  const Wire updates = node.stored(1);
  const BinaryKind combine = updates.dtype() == DType::Bool ? BinaryKind::Max : BinaryKind::Add;
  return filled(updates, 0, node.dims(2))
      .apply(ir::ScatterNd{combine}, {indices_of(node, 0), updates});
}

Outputs sparse_to_dense(Node& node) {
  Wire indices = indices_of(node, 0);
  indices = indices.rank() < 2 ? indices.reshape({product(indices.shape()), 1}) : indices;
  return node.stored(3)
      .item()
      .broadcast(node.dims(1))
      .apply(ir::ScatterNd{}, {indices, node.stored(2).broadcast({indices.size(0)})});
}

/// What a segment without elements gives.
Wire neutral_element(Wire x, BinaryKind kind) {
  if (kind == BinaryKind::Add || kind == BinaryKind::Mul) {
    return x.scalar(kind == BinaryKind::Add ? 0 : 1);
  }
  if (x.dtype() != DType::Float32 && x.dtype() != DType::Int32) {
    fail<UnsupportedError>("expected float32 or int32, found {}", x.dtype());
  }
  const auto extreme = [&]<class T>(T /*type*/) {
    using Limits = std::numeric_limits<T>;
    return x.scalar(kind == BinaryKind::Max ? Limits::lowest() : Limits::max());
  };
  return x.dtype() == DType::Float32 ? extreme(0.0F) : extreme(0);
}

/// Rows whose segment is negative are left out.
Wire combine_segments(Wire x, Wire segments, const Dim& count, BinaryKind kind) {
  const Dims shape = joined({count + 1}, x.sizes_from(segments.rank()));
  const Wire spare = segments.scalar_of(count);
  // One that is too large must stay out of range.
  const Wire rows =
      where(segments < segments.scalar(0), spare, where(segments < spare, segments, spare + 1));
  return neutral_element(x, kind)
      .broadcast(shape)
      .apply(ir::ScatterNd{kind}, {rows.unsqueeze(-1), x})
      .narrow(0, 0, count);
}

Outputs segment_sum(Node& node) {
  const Wire segments = indices_of(node, 1).of_rank(1);
  const Wire last = concat({filled(segments, -1, {1}), segments}, 0).at(0, segments.size(0));
  return combine_segments(node.stored(0), segments, max(formats::dim_of(last) + 1, 0),
                          BinaryKind::Add);
}

template <BinaryKind kind>
Outputs unsorted_segments(Node& node) {
  return combine_segments(node.stored(0), indices_of(node, 1), node.dim(2), kind);
}

/// The start is clamped so that the update fits. It stays a tensor, so no size depends on data.
Outputs dynamic_update_slice(Node& node) {
  const Wire x = node.stored(0);
  const Wire update = node.stored(1).of_rank(x.rank());
  const Wire starts = indices_of(node, 2).cast(DType::Int64).reshape({x.rank()});
  struct Cut {
    Wire from;
    int axis;
    Wire positions;
  };
  std::vector<Cut> cuts;
  Wire part = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (update.size(axis) != x.size(axis)) {
      node.require_at_least(x.size(axis), update.size(axis),
                            fmt::format("the size of axis {}", axis));
      const Wire room = starts.scalar_of(x.size(axis) - update.size(axis));
      const Wire start = starts.at(0, axis).apply(BinaryKind::Min, room).apply(BinaryKind::Max, 0);
      cuts.push_back({part, axis, starts.iota(update.size(axis)) + start});
      part = part.gather(axis, cuts.back().positions);
    }
  }
  Wire result = update;
  for (; !cuts.empty(); cuts.pop_back()) {
    const Cut& cut = cuts.back();
    const Wire positions = cut.positions.along(cut.axis, x.rank()).broadcast(result.shape());
    result = cut.from.apply(ir::ScatterElements{cut.axis}, {positions, result});
  }
  return result;
}

Outputs one_hot(Node& node) {
  const Wire indices = node.stored(0).cast(DType::Int64).unsqueeze(node.integer("axis"));
  const Wire classes =
      indices.iota(node.dim(1)).along(indices.axis(node.integer("axis")), indices.rank());
  return where(equal(indices, classes), node.stored(2).item(), node.stored(3).item());
}

Outputs true_positions(Node& node) {
  return node.stored(0).apply(ir::NonZero{}).transposed();
}

Outputs unique(Node& node) {
  const Wire x = node.stored(0).of_rank(1);
  const Wires groups = x.unsqueeze(1).apply_multi(ir::UniqueRows{false});
  return {x.gather(0, groups[0]), groups[1]};
}

Outputs reverse_sequence(Node& node) {
  return formats::reverse_sequences(node.stored(0), node.stored(1).cast(DType::Int64),
                                    node.integer("seq_dim"), node.integer("batch_dim"));
}

Wire with_diagonal(Wire others, const Dim& rows, const Dim& columns, Wire diagonal) {
  const Wire row = diagonal.iota(rows).unsqueeze(1);
  Dims after(diagonal.rank(), 0);
  after[diagonal.axis(-1)] = rows - diagonal.size(-1);
  const Wire for_rows =
      formats::pad_or_crop(diagonal, ir::PadMode::Constant, Dims(after.size(), 0), after, {});
  return where(equal(row, diagonal.iota(columns)), for_rows.unsqueeze(-1), others);
}

Outputs matrix_diag(Node& node) {
  const Wire diagonal = node.stored(0);
  return with_diagonal(diagonal.scalar(0), diagonal.size(-1), diagonal.size(-1), diagonal);
}

Outputs matrix_set_diag(Node& node) {
  const Wire x = node.stored(0);
  return with_diagonal(x, x.size(-2), x.size(-1), node.stored(1));
}

constexpr OpEntry indexing_table[] = {
    {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice},
    {"EMBEDDING_LOOKUP", embedding_lookup},
    {"GATHER", each_part<gather>},
    {"GATHER_ND", each_part<gather_nd>},
    {"MATRIX_DIAG", matrix_diag},
    {"MATRIX_SET_DIAG", matrix_set_diag},
    {"ONE_HOT", one_hot},
    {"REVERSE_SEQUENCE", reverse_sequence},
    {"SCATTER_ND", scatter_nd},
    {"SEGMENT_SUM", segment_sum},
    {"SPARSE_TO_DENSE", sparse_to_dense},
    {"UNIQUE", unique},
    {"UNSORTED_SEGMENT_MAX", unsorted_segments<BinaryKind::Max>},
    {"UNSORTED_SEGMENT_MIN", unsorted_segments<BinaryKind::Min>},
    {"UNSORTED_SEGMENT_PROD", unsorted_segments<BinaryKind::Mul>},
    {"UNSORTED_SEGMENT_SUM", unsorted_segments<BinaryKind::Add>},
    {"WHERE", true_positions},
};

}  // namespace

const OpTable indexing_ops = indexing_table;

}  // namespace offramp::tflite
