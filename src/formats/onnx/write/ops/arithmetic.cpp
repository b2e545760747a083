// Elementwise ops, activations and casts.

#include <cmath>
#include <numbers>

#include "formats/onnx/write/node_writer.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/bit_cast.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/views.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using ir::BinaryKind;
using ir::UnaryKind;
using ir::ValueId;

constexpr TypeSet integers = bytes | TypeSet{DType::Int16,  DType::UInt16, DType::Int32,
                                             DType::UInt32, DType::Int64,  DType::UInt64};

/// `logical` for Bool, `bitwise` for integers.
Name bit_op(const NodeWriter& w, Name logical, Name bitwise) {
  if (w.dtype() == DType::Bool) {
    return w.out.add(logical, w.inputs());
  }
  w.require_opset(18);
  return w.apply(bitwise, integers);
}

Results unary(const NodeWriter& w, const ir::Unary& op) {
  switch (op.kind) {
    case UnaryKind::Abs:
    case UnaryKind::Sign: return w.apply(to_string(op.kind), numbers);
    case UnaryKind::Neg: return w.apply("Neg", signed_numbers);
    case UnaryKind::Floor:
    case UnaryKind::Ceil:
    case UnaryKind::Round:
      return is_float(w.dtype()) ? w.apply(to_string(op.kind), floats) : w.input(0);
    case UnaryKind::Not: return bit_op(w, "Not", "BitwiseNot");
    case UnaryKind::IsNan: return w.out.add("IsNaN", {w.input(0, floats.carrier_for(w.dtype()))});
    default: return w.apply(to_string(op.kind), floats);
  }
}

Name compare(const NodeWriter& w, Name op_type, TypeSet allowed) {
  if (w.dtype() == DType::String) {
    w.require_opset(19);
  }
  const DType carrier = allowed.carrier_for(w.dtype());
  return w.out.add(op_type, {w.input(0, carrier), w.input(1, carrier)});
}

/// ONNX has a remainder with the sign of the divisor only for integers.
ValueId floored_remainder(ir::Builder& b, const ir::ValueIds& x) {
  const ValueId rest = b.binary(BinaryKind::Fmod, x[0], x[1]);
  const ValueId signs = b.binary(BinaryKind::Mul, b.unary(UnaryKind::Sign, rest), x[1]);
  return b.select(b.binary(BinaryKind::Less, signs, 0.0), b.binary(BinaryKind::Add, rest, x[1]),
                  rest);
}

Name parametric_relu(const NodeWriter& w) {
  if (is_float(w.dtype()) && w.shape() == w.result_shape()) {
    return w.apply("PRelu", floats);
  }
  return w.spell_out([](ir::Builder& b, const ir::ValueIds& x) {
    return b.select(b.binary(BinaryKind::Less, x[0], 0.0), b.binary(BinaryKind::Mul, x[0], x[1]),
                    x[0]);
  });
}

Name shift(const NodeWriter& w, Name direction) {
  if (is_signed_integer(w.dtype())) {
    fail<UnsupportedError>("ONNX shifts only unsigned integers");
  }
  return w.out.add("BitShift", w.inputs(), {text_attribute("direction", direction)});
}

/// A product of matrices plus a bias is one Gemm, which is the form that int8 fusions look for.
std::optional<Name> as_gemm(const NodeWriter& w) {
  const ir::Graph& graph = w.graph;
  const ValueId product = w.node.input(0);
  if (graph.produced_by<ir::MatMul>(product) == nullptr || !graph.has_single_use(product) ||
      !floats.has(w.dtype()) || w.shape().size() != 2 || w.shape(1) != Dims{w.shape()[1]}) {
    return std::nullopt;
  }
  const ir::Node& matmul = graph.producing_node(product);
  ValueId right = matmul.input(1);
  const auto* transpose = graph.produced_by<ir::Transpose>(right);
  const bool is_transposed = transpose != nullptr && transpose->order == AxisOrder{1, 0};
  if (is_transposed) {
    right = graph.producing_node(right).input(0);
  }
  ir::Sources sources = matmul.sources;
  merge_sources(sources, w.node.sources);
  w.out.name_after(std::move(sources));
  return w.out.add("Gemm", {w.names[matmul.input(0)], w.names[right], w.input(1)},
                   {integer_attribute("transB", is_transposed ? 1 : 0)});
}

Results binary(const NodeWriter& w, const ir::Binary& op) {
  switch (op.kind) {
    case BinaryKind::Add:
      if (const std::optional<Name> gemm = as_gemm(w)) {
        return *gemm;
      }
      return w.apply("Add", numbers);
    case BinaryKind::Mod:
      return is_float(w.dtype()) ? w.spell_out(floored_remainder) : w.apply("Mod", numbers);
    case BinaryKind::Fmod: return w.apply("Mod", numbers, {integer_attribute("fmod", 1)});
    case BinaryKind::Pow: return w.apply("Pow", signed_numbers);
    case BinaryKind::PRelu: return parametric_relu(w);
    case BinaryKind::And: return bit_op(w, "And", "BitwiseAnd");
    case BinaryKind::Or: return bit_op(w, "Or", "BitwiseOr");
    case BinaryKind::Xor: return bit_op(w, "Xor", "BitwiseXor");
    case BinaryKind::ShiftLeft: return shift(w, "LEFT");
    case BinaryKind::ShiftRight: return shift(w, "RIGHT");
    case BinaryKind::Equal:
      return compare(w, "Equal", numbers | TypeSet{DType::Bool, DType::String});
    case BinaryKind::Less: return compare(w, "Less", numbers);
    case BinaryKind::LessEqual: return compare(w, "LessOrEqual", numbers);
    default: return w.apply(to_string(op.kind), numbers);
  }
}

Results select(const NodeWriter& w, const ir::Select& /*op*/) {
  const auto where = [&](DType carrier) {
    return w.out.add("Where", {w.input(0), w.input(1, carrier), w.input(2, carrier)});
  };
  return w.carried(signed_numbers | TypeSet{DType::UInt8, DType::String}, where, 1);
}

Results cast(const NodeWriter& w, const ir::Cast& op) {
  Attributes attributes = {integer_attribute("to", static_cast<int>(op.to))};
  if (is_float(op.to) && bit_width(op.to) == 8 && !op.rules.saturate) {
    attributes.push_back(integer_attribute("saturate", 0));
  }
  if (op.to == DType::Float8E8M0) {
    constexpr auto modes = std::to_array<Name>({"up", "down", "nearest"});
    attributes.push_back(text_attribute("round_mode", modes[static_cast<int>(op.rules.rounding)]));
  }
  return w.out.add("Cast", {w.input(0)}, std::move(attributes));
}

/// Splits each byte into narrower elements, low bits first.
ValueId unpack_bytes(ir::Builder& b, ValueId x, DType to) {
  const int bits = bit_width(to);
  Dims shape = b.shape(x);
  Dims apart = shape;
  apart.emplace_back(1);
  std::vector<std::uint8_t> shifts;
  for (int shift = 0; shift < 8; shift += bits) {
    shifts.push_back(shift);
  }
  const ValueId shifted = b.binary(BinaryKind::ShiftRight, b.reshape(x, apart),
                                   b.constant(Tensor::of({std::ssize(shifts)}, shifts)));
  shape.back() = shape.back() * std::ssize(shifts);
  return b.cast(b.reshape(b.binary(BinaryKind::And, shifted, (1 << bits) - 1.0), shape), to);
}

Results bit_cast(const NodeWriter& w, const ir::BitCast& op) {
  if (bit_width(op.to) == bit_width(w.dtype())) {
    w.require_opset(26);
    return w.out.add("BitCast", {w.input(0)}, {integer_attribute("to", static_cast<int>(op.to))});
  }
  if (w.dtype() != DType::UInt8 || !is_integer(op.to) || is_signed_integer(op.to)) {
    fail<UnsupportedError>("ONNX cannot read the bits of {} as {}", w.dtype(), op.to);
  }
  return w.spell_out(
      [&](ir::Builder& b, const ir::ValueIds& x) { return unpack_bytes(b, x[0], op.to); });
}

Results elementwise(const NodeWriter& w, const ir::Elementwise& op) {
  return w.spell_out([&](ir::Builder& b, const ir::ValueIds& inputs) {
    return b.broadcast(b.formula(op.expr, inputs), w.graph.type(w.node.output()).shape);
  });
}

Name clip(const NodeWriter& w, double low, double high) {
  // An absent bound is the largest finite number, which would clip infinities.
  if (std::isinf(low) || std::isinf(high)) {
    return w.expand();
  }
  return w.carried(signed_numbers | bytes, [&](DType carrier) {
    return w.out.add("Clip",
                     {w.input(0, carrier), w.scalar(low, carrier), w.scalar(high, carrier)});
  });
}

/// As PyTorch spells it, which is the form that other runtimes recognise.
ValueId spelled_gelu(ir::Builder& b, const ir::ValueIds& x) {
  const ValueId erf = b.unary(UnaryKind::Erf, b.binary(BinaryKind::Div, x[0], std::numbers::sqrt2));
  return b.binary(BinaryKind::Mul,
                  b.binary(BinaryKind::Mul, x[0], b.binary(BinaryKind::Add, erf, 1.0)), 0.5);
}

Results activation(const NodeWriter& w, const ir::Activation& op) {
  using enum ir::ActivationKind;
  const Name name = to_string(op.kind);
  const Attribute alpha = real_attribute("alpha", op.alpha);
  const auto since = [&](int opset) {
    return w.opset() >= opset ? w.apply(name, floats) : w.expand();
  };
  if (!is_float(w.dtype()) && op.kind != Clip) {
    return w.expand();
  }
  switch (op.kind) {
    case Relu:
    case Softsign: return w.apply(name, floats);
    case Clip: return clip(w, op.alpha, op.beta);
    case LeakyRelu:
    case ThresholdedRelu:
    case Elu: return w.apply(name, floats, {alpha});
    case Selu: return w.apply(name, floats, {alpha, real_attribute("gamma", op.beta)});
    case Celu: return w.dtype() == DType::Float32 ? w.apply(name, floats, {alpha}) : w.expand();
    case HardSigmoid: return w.apply(name, floats, {alpha, real_attribute("beta", op.beta)});
    case HardSwish: return since(14);
    case Mish: return since(18);
    case Gelu: return w.opset() >= 20 ? w.apply(name, floats) : w.spell_out(spelled_gelu);
    case GeluTanh:
      return w.opset() >= 20 ? w.apply("Gelu", floats, {text_attribute("approximate", "tanh")})
                             : w.expand();
    case Silu: break;
  }
  return w.expand();
}

constexpr OpWriter arithmetic_table[] = {
    writer_for<ir::Activation, activation>(),
    writer_for<ir::Binary, binary>(),
    writer_for<ir::BitCast, bit_cast>(),
    writer_for<ir::Cast, cast>(),
    writer_for<ir::Elementwise, elementwise>(),
    writer_for<ir::Select, select>(),
    writer_for<ir::Unary, unary>(),
};

}  // namespace

const OpWriters arithmetic_writers = arithmetic_table;

}  // namespace offramp::onnx
