// Ops that move elements, and those that turn sizes into tensors and back.

#include <limits>

#include "formats/onnx/write/node_writer.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/views.hpp"

namespace offramp::onnx {
namespace {

Results reshape(const NodeWriter& w, const ir::Reshape& op) {
  return w.carried(
      movable, [&](DType carrier) { return w.reshape(w.input(0, carrier), w.shape(), op.shape); });
}

Results transpose(const NodeWriter& w, const ir::Transpose& op) {
  if (op.order.size() < 2) {
    return w.input(0);
  }
  return w.apply("Transpose", movable,
                 {integers_attribute("perm", {op.order.begin(), op.order.end()})});
}

/// ONNX's bounds wrap when negative, so going backwards the end is counted from the far side.
std::pair<Dim, Dim> slice_bounds(const Dim& start, std::int64_t step, const Dim& count,
                                 const Dim& size) {
  if (step == 1) {
    const bool reaches_end = start + count == size && !size.is_constant();
    return {start, reaches_end ? std::numeric_limits<std::int64_t>::max() : start + count};
  }
  const Dim last = start + ((count - 1) * step);
  const Dim any = min(count, 1);
  return {start * any, (step > 0 ? last + 1 : last - 1 - size) * any};
}

Results slice(const NodeWriter& w, const ir::Slice& op) {
  const Dims shape = w.shape();
  const Dims firsts = w.resolve(op.starts);
  const Dims counts = w.resolve(op.sizes);
  Dims starts;
  Dims ends;
  Shape axes;
  Shape steps;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (firsts[axis] != 0 || op.steps[axis] != 1 || counts[axis] != shape[axis]) {
      const auto [start, end] =
          slice_bounds(firsts[axis], op.steps[axis], counts[axis], shape[axis]);
      starts.push_back(start);
      ends.push_back(end);
      axes.push_back(axis);
      steps.push_back(op.steps[axis]);
    }
  }
  if (axes.empty()) {
    return w.input(0);
  }
  return w.apply_to_data(
      "Slice", movable,
      {w.out.sizes(starts), w.out.sizes(ends), w.out.integers(axes), w.out.integers(steps)});
}

Results broadcast(const NodeWriter& w, const ir::Broadcast& op) {
  const Dims from = w.shape();
  Dims target = w.resolve(op.shape);
  if (from == target) {
    return w.input(0);
  }
  for (std::size_t i = 1; i <= from.size(); ++i) {
    Dim& size = target[target.size() - i];
    size = !size.is_constant() && size == from[from.size() - i] ? 1 : size;
  }
  return w.apply_to_data("Expand", movable, {w.out.sizes(target)});
}

Results concat(const NodeWriter& w, const ir::Concat& op) {
  return w.apply("Concat", movable, {integer_attribute("axis", op.axis)});
}

/// ONNX Runtime has no Pad for strings.
ir::ValueId pad_with_text(ir::Builder& b, const ir::ValueIds& inputs, const ir::Pad& op) {
  const bool has_fill = inputs.size() > 1 && inputs[1] != ir::ValueId::None;
  const ir::ValueId fill = has_fill ? inputs[1] : b.constant(Tensor(DType::String, {}));
  ir::ValueId x = inputs[0];
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const auto margin = [&](const Dim& width) {
      Dims shape = b.shape(x);
      shape[axis] = width;
      return b.broadcast(fill, shape);
    };
    x = b.concat({margin(op.before[axis]), x, margin(op.after[axis])}, axis);
  }
  return x;
}

Results pad(const NodeWriter& w, const ir::Pad& op) {
  if (w.dtype() == DType::String && op.mode == ir::PadMode::Constant) {
    return w.spell_out(
        [&](ir::Builder& b, const ir::ValueIds& x) { return pad_with_text(b, x, op); });
  }
  constexpr auto modes = std::to_array<Name>({"constant", "reflect", "edge", "wrap"});
  if (op.mode == ir::PadMode::Wrap) {
    w.require_opset(19);
  }
  Dims amounts = op.before;
  amounts.insert(amounts.end(), op.after.begin(), op.after.end());
  return w.carried(numbers | bytes | TypeSet{DType::Bool, DType::String}, [&](DType carrier) {
    return w.out.add("Pad", {w.input(0, carrier), w.out.sizes(amounts), w.input(1, carrier)},
                     {text_attribute("mode", modes[static_cast<int>(op.mode)])});
  });
}

Results gather(const NodeWriter& w, const ir::Gather& op) {
  return w.apply_to_data("Gather", movable, {w.input(1)}, {integer_attribute("axis", op.axis)});
}

Results gather_elements(const NodeWriter& w, const ir::GatherElements& op) {
  return w.apply_to_data("GatherElements", movable, {w.input(1)},
                         {integer_attribute("axis", op.axis)});
}

Results gather_nd(const NodeWriter& w, const ir::GatherNd& op) {
  return w.apply_to_data("GatherND", movable, {w.input(1, DType::Int64)},
                         {integer_attribute("batch_dims", op.batch_dims)});
}

Name scatter(const NodeWriter& w, Name op_type, std::optional<ir::BinaryKind> combine,
             Attributes attributes) {
  using enum ir::BinaryKind;
  if (combine == Add || combine == Mul) {
    w.require_opset(16);
    attributes.push_back(text_attribute("reduction", combine == Add ? "add" : "mul"));
  } else if (combine) {
    w.require_opset(18);
    attributes.push_back(text_attribute("reduction", combine == Min ? "min" : "max"));
  }
  return w.carried(movable, [&](DType carrier) {
    return w.out.add(op_type, {w.input(0, carrier), w.input(1, DType::Int64), w.input(2, carrier)},
                     std::move(attributes));
  });
}

Results scatter_elements(const NodeWriter& w, const ir::ScatterElements& op) {
  return scatter(w, "ScatterElements", op.combine, {integer_attribute("axis", op.axis)});
}

Results scatter_nd(const NodeWriter& w, const ir::ScatterNd& op) {
  return scatter(w, "ScatterND", op.combine, {});
}

Results dim_values(const NodeWriter& w, const ir::DimValues& op) {
  const Name list = w.reshape(w.out.sizes(op.values), {std::ssize(op.values)}, to_dims(op.shape));
  return w.cast(list, DType::Int64, op.dtype);
}

Results read_dims(const NodeWriter& w, const ir::ReadDims& op) {
  w.out.note_symbols(w.reshape(w.input(0, DType::Int64), w.shape(), {std::ssize(op.symbols)}),
                     op.symbols);
  return Names();
}

Results iota(const NodeWriter& w, const ir::Iota& op) {
  const Name count = w.reshape(w.out.sizes({op.count}), {1}, {});
  return w.out.add("Range", {w.scalar(0, DType::Int64), count, w.scalar(1, DType::Int64)});
}

constexpr OpWriter movement_table[] = {
    writer_for<ir::Broadcast, broadcast>(),
    writer_for<ir::Concat, concat>(),
    writer_for<ir::DimValues, dim_values>(),
    writer_for<ir::Gather, gather>(),
    writer_for<ir::GatherElements, gather_elements>(),
    writer_for<ir::GatherNd, gather_nd>(),
    writer_for<ir::Iota, iota>(),
    writer_for<ir::Pad, pad>(),
    writer_for<ir::ReadDims, read_dims>(),
    writer_for<ir::Reshape, reshape>(),
    writer_for<ir::ScatterElements, scatter_elements>(),
    writer_for<ir::ScatterNd, scatter_nd>(),
    writer_for<ir::Slice, slice>(),
    writer_for<ir::Transpose, transpose>(),
};

}  // namespace

const OpWriters movement_writers = movement_table;

}  // namespace offramp::onnx
