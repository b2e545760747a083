// Products, reductions, normalisations and quantisation.

#include "formats/onnx/vocabulary.hpp"
#include "formats/onnx/write/node_writer.hpp"
#include "formats/onnx/write/ops/byte_operands.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/recurrent.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/sampling.hpp"
#include "ir/ops/softmax.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using ir::ReduceKind;

Results matmul(const NodeWriter& w, const ir::MatMul& /*op*/) {
  if (const std::optional<Names> operands = byte_operands(w)) {
    return w.out.add("MatMulInteger", *operands);
  }
  return w.apply("MatMul", numbers);
}

Results reduce(const NodeWriter& w, const ir::Reduce& op) {
  constexpr auto names =
      std::to_array<Name>({"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"});
  const Shape axes(op.axes.begin(), op.axes.end());
  if (axes.empty()) {
    return w.input(0);
  }
  const int rank = static_cast<int>(w.shape().size());
  if (op.kind == ReduceKind::Mean && floats.has(w.dtype()) && rank == 4 && axes == Shape{2, 3}) {
    return w.apply("GlobalAveragePool", floats);
  }
  const bool orders = op.kind == ReduceKind::Max || op.kind == ReduceKind::Min;
  if (orders && w.dtype() == DType::Bool) {
    w.require_opset(20);
  }
  const TypeSet allowed =
      orders ? signed_numbers | bytes | TypeSet{DType::UInt64, DType::Bool} : signed_numbers;
  const Name name = names[static_cast<int>(op.kind)];
  return op.kind == ReduceKind::Sum || w.opset() >= 18
             ? w.apply_to_data(name, allowed, {w.out.integers(axes)})
             : w.apply(name, allowed, {integers_attribute("axes", axes)});
}

Results arg_reduce(const NodeWriter& w, const ir::ArgReduce& op) {
  const DType carrier = (signed_numbers | bytes | TypeSet{DType::UInt64}).carrier_for(w.dtype());
  return w.out.add(op.kind == ReduceKind::Max ? "ArgMax" : "ArgMin", {w.input(0, carrier)},
                   {integer_attribute("axis", op.axis),
                    integer_attribute("select_last_index", op.last ? 1 : 0)});
}

Results cumulative(const NodeWriter& w, const ir::Cumulative& op) {
  if (op.kind == ReduceKind::Product) {
    w.require_opset(26);
  }
  return w.apply_to_data(op.kind == ReduceKind::Sum ? "CumSum" : "CumProd",
                         {DType::Float32, DType::Float64, DType::Int32, DType::Int64},
                         {w.scalar(op.axis, DType::Int64)},
                         {integer_attribute("exclusive", op.exclusive ? 1 : 0),
                          integer_attribute("reverse", op.reverse ? 1 : 0)});
}

Results softmax(const NodeWriter& w, const ir::Softmax& op) {
  return w.apply(op.log ? "LogSoftmax" : "Softmax", floats, {integer_attribute("axis", op.axis)});
}

Results norm(const NodeWriter& w, const ir::Norm& op) {
  const Dims shape = w.shape();
  const Dims row(shape.begin() + op.first_axis, shape.end());
  const auto fits = [&](int i) { return !w.has_input(i) || w.shape(i) == row; };
  // The ONNX ops take statistics in float32 at most.
  if (w.opset() < (op.subtract_mean ? 17 : 23) || w.dtype() == DType::Float64 || !fits(1) ||
      !fits(2) || (!op.subtract_mean && w.has_input(2))) {
    return w.expand();
  }
  return w.carried(floats, [&](DType carrier) {
    const Name scale = w.has_input(1) ? w.input(1, carrier) : w.filled(row, 1, carrier);
    return w.out.add(
        op.subtract_mean ? "LayerNormalization" : "RMSNormalization",
        {w.input(0, carrier), scale, w.input(2, carrier)},
        {integer_attribute("axis", op.first_axis), real_attribute("epsilon", op.epsilon)});
  });
}

Results group_norm(const NodeWriter& w, const ir::GroupNorm& op) {
  const Dims shape = w.shape();
  if (shape.size() < 3 || w.resolve({op.groups}).front() != shape[1] ||
      w.dtype() == DType::Float64) {
    return w.expand();
  }
  return w.apply("InstanceNormalization", floats, {real_attribute("epsilon", op.epsilon)});
}

Results recurrent(const NodeWriter& w, const ir::Recurrent& op) {
  using enum ir::RecurrentKind;
  if (op.rounds_state) {
    fail<UnsupportedError>("ONNX has no LSTM that rounds its state");
  }
  constexpr auto directions = std::to_array<Name>({"forward", "reverse", "bidirectional"});
  Attributes attributes = {text_attribute("direction", directions[static_cast<int>(op.direction)])};
  if (const std::optional<std::int64_t> hidden = w.result_shape().back().constant()) {
    attributes.push_back(integer_attribute("hidden_size", *hidden));
  }
  if (op.clip != HUGE_VAL) {
    attributes.push_back(real_attribute("clip", op.clip));
  }
  if (op.couples_gates || op.kind == GruResetAfter) {
    attributes.push_back(
        integer_attribute(op.couples_gates ? "input_forget" : "linear_before_reset", 1));
  }
  Names inputs;
  for (int i = 0; i < std::ssize(w.node.inputs); ++i) {
    inputs.push_back(i == ir::Recurrent::Lengths ? w.input(i, DType::Int32) : w.input(i));
  }
  return w.out.add_multi(op.kind == Plain  ? "RNN"
                         : op.kind == Lstm ? "LSTM"
                                           : "GRU",
                         inputs, std::move(attributes), w.node.outputs.size());
}

/// Bilinear sampling of images is the default, and so is written alike in every opset.
Results grid_sample(const NodeWriter& w, const ir::GridSample& op) {
  if (op.mode != ir::ResizeMode::Linear || w.shape().size() != 4 || w.dtype() != DType::Float32 ||
      w.dtype(1) != DType::Float32) {
    return w.expand();
  }
  w.require_opset(16);
  constexpr auto paddings = std::to_array<Name>({"zeros", "border", "reflection"});
  return w.out.add("GridSample", w.inputs(),
                   {text_attribute("padding_mode", paddings[static_cast<int>(op.outside)]),
                    integer_attribute("align_corners", op.align_corners ? 1 : 0)});
}

Attributes quantization_attributes(const NodeWriter& w, DType stored, int axis,
                                   std::int64_t block_size) {
  if (bit_width(stored) == 16 || block_size > 0) {
    w.require_opset(21);
  }
  Attributes attributes;
  if (!w.shape(1).empty()) {
    attributes.push_back(integer_attribute("axis", axis));
    if (block_size > 0) {
      attributes.push_back(integer_attribute("block_size", block_size));
    }
  }
  return attributes;
}

Results quantize(const NodeWriter& w, const ir::Quantize& op) {
  Attributes attributes = quantization_attributes(w, op.to, op.axis, op.block_size);
  // The quotient has the precision of the scale.
  const DType precision = is_half(w.dtype(1)) ? w.dtype(1) : DType::Float32;
  const bool is_mixed = is_half(precision) && w.dtype() != precision;
  if (is_half(precision)) {
    w.require_opset(is_mixed ? 23 : 19);
  }
  if (is_float(op.to) && !op.saturate) {
    attributes.push_back(integer_attribute("saturate", 0));
  }
  Name zero = w.input(2);
  if (const std::optional<Shape> shape = constants_of(w.shape(1)); zero.empty() && shape) {
    zero = w.out.constant(Tensor(op.to, *shape));
  } else if (zero.empty() && op.to != DType::UInt8) {
    w.require_opset(21);
    attributes.push_back(integer_attribute("output_dtype", static_cast<int>(op.to)));
  }
  const Name x = w.input(0, is_mixed ? DType::Float32 : precision);
  return w.out.add("QuantizeLinear", {x, w.input(1, precision), zero}, std::move(attributes));
}

Results dequantize(const NodeWriter& w, const ir::Dequantize& op) {
  const DType precision = is_half(op.to) && w.dtype(1) == op.to ? op.to : DType::Float32;
  if (is_half(precision)) {
    w.require_opset(19);
  }
  const Name real = w.out.add("DequantizeLinear", {w.input(0), w.input(1, precision), w.input(2)},
                              quantization_attributes(w, w.dtype(), op.axis, op.block_size));
  return w.cast(real, precision, op.to);
}

constexpr OpWriter layers_table[] = {
    writer_for<ir::ArgReduce, arg_reduce>(),
    writer_for<ir::Cumulative, cumulative>(),
    writer_for<ir::Dequantize, dequantize>(),
    writer_for<ir::GridSample, grid_sample>(),
    writer_for<ir::GroupNorm, group_norm>(),
    writer_for<ir::MatMul, matmul>(),
    writer_for<ir::Norm, norm>(),
    writer_for<ir::Quantize, quantize>(),
    writer_for<ir::Recurrent, recurrent>(),
    writer_for<ir::Reduce, reduce>(),
    writer_for<ir::Softmax, softmax>(),
};

}  // namespace

const OpWriters layer_writers = layers_table;

}  // namespace offramp::onnx
