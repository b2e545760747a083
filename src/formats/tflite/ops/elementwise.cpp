// Ops that compute each element from the elements at its own position.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/tflite/ops/table.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/bit_cast.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp::tflite {
namespace {

template <UnaryKind kind>
Outputs unary(Node& node) {
  return node.input(0).apply(kind);
}

template <BinaryKind kind>
Outputs binary(Node& node) {
  return node.input(0).apply(kind, node.input(1));
}

template <BinaryKind kind>
Outputs swapped_binary(Node& node) {
  return node.input(1).apply(kind, node.input(0));
}

template <BinaryKind kind>
Outputs activated_binary(Node& node) {
  return node.activated(node.input(0).apply(kind, node.input(1)));
}

template <ir::ActivationKind kind, int alpha = 0, int beta = 0>
Outputs activation(Node& node) {
  return node.input(0).apply(ir::Activation{kind, alpha, beta});
}

Outputs multiply(Node& node) {
  if (!is_complex(node.output_tensor().dtype)) {
    return activated_binary<BinaryKind::Mul>(node);
  }
  node.select_part(ComplexPart::Real);
  const Wires real = {node.input(0), node.input(1)};
  node.select_part(ComplexPart::Imaginary);
  const Wires imaginary = {node.input(0), node.input(1)};
  Outputs outputs = (real[0] * real[1]) - (imaginary[0] * imaginary[1]);
  outputs.imaginary = {(real[0] * imaginary[1]) + (imaginary[0] * real[1])};
  return outputs;
}

/// The amount is clamped to the bits that there are.
Outputs shift_right(Node& node) {
  const Wire x = node.stored(0);
  const Wire amount = node.stored(1).apply(BinaryKind::Max, 0);
  return x.apply(BinaryKind::ShiftRight, amount.apply(BinaryKind::Min, bit_width(x.dtype()) - 1));
}

Outputs leaky_relu(Node& node) {
  return node.input(0).apply(ir::Activation{ir::ActivationKind::LeakyRelu, node.real("alpha")});
}

Outputs gelu(Node& node) {
  using enum ir::ActivationKind;
  return node.input(0).apply(ir::Activation{node.flag("approximate") ? GeluTanh : Gelu});
}

Outputs reciprocal_root(Node& node) {
  return node.input(0).apply(UnaryKind::Sqrt).apply(UnaryKind::Reciprocal);
}

Outputs square(Node& node) {
  const Wire x = node.input(0);
  return x * x;
}

Outputs squared_difference(Node& node) {
  const Wire difference = node.input(0) - node.input(1);
  return difference * difference;
}

Outputs not_equal(Node& node) {
  return equal(node.input(0), node.input(1)).apply(UnaryKind::Not);
}

Outputs floor_divide(Node& node) {
  const Wire a = node.input(0);
  const Wire b = node.input(1);
  if (is_float(a.dtype())) {
    return (a / b).apply(UnaryKind::Floor);
  }
  // The two remainders differ where the quotient has been rounded up.
  const Wire is_floor = equal(a.apply(BinaryKind::Mod, b), a.apply(BinaryKind::Fmod, b));
  return where(is_floor, a / b, (a / b) + -1);
}

Outputs arc_tangent(Node& node) {
  const Wire y = node.input(0);
  const Wire x = node.input(1);
  const Wire zero = x.scalar(0);
  // The reciprocal shows the sign of a zero.
  const auto is_negative = [&](Wire value) {
    return (value < zero).apply(BinaryKind::Or, value.apply(UnaryKind::Reciprocal) < zero);
  };
  const Wire angle = where(equal(x, zero) & equal(y, zero), zero, (y / x).apply(UnaryKind::Atan));
  const Wire turn = where(is_negative(y), x.scalar(-std::numbers::pi), x.scalar(std::numbers::pi));
  return where(is_negative(x), angle + turn, angle);
}

Outputs add_all(Node& node) {
  Wire total = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) {
    total = total + node.input(i);
  }
  return total;
}

Outputs choose(Node& node) {
  return where(node.stored(0), node.stored(1), node.stored(2));
}

/// The first version of the op takes a vector of conditions to be for the first axis.
Outputs choose_rows(Node& node) {
  const Wire condition = node.stored(0);
  const Wire if_true = node.stored(1);
  const bool is_by_row = condition.rank() == 1 && if_true.rank() > 1;
  return where(is_by_row ? condition.along(0, if_true.rank()) : condition, if_true, node.stored(2));
}

Outputs convert(Node& node) {
  node.select_part(ComplexPart::Real);
  const Wire x = node.stored(0);
  const DType to = node.output_tensor().dtype;
  if (!is_complex(to)) {
    return to == DType::Undefined ? x : node.wire(node.cast(x.id(), to));
  }
  Outputs outputs = x;
  node.select_part(ComplexPart::Imaginary);
  outputs.imaginary = {is_complex(node.input_tensor(0).dtype) ? node.stored(0)
                                                              : x.scalar(0).broadcast(x.shape())};
  return outputs;
}

/// Elements of a narrower type lie along a last axis of their own.
Outputs reinterpret(Node& node) {
  const Wire x = node.stored(0);
  const DType to = node.output_tensor().dtype;
  if (!is_plain(to) || is_complex(to)) {
    fail<UnsupportedError>("the bits of {} cannot be read as {}", x.dtype(), to);
  }
  const int from_bits = bit_width(x.dtype());
  if (from_bits >= bit_width(to)) {
    return (from_bits == bit_width(to) ? x : x.unsqueeze(-1)).apply(ir::BitCast{to});
  }
  const Wire bytes = x.apply(ir::BitCast{DType::UInt8}).cast(DType::UInt64);
  node.require_equal(bytes.size(-1), element_size(to), "the bytes along the last axis");
  const Wire shifts = (x.iota(element_size(to)) * 8).cast(DType::UInt64);
  const Wire words = sum(bytes.apply(BinaryKind::ShiftLeft, shifts), {-1});
  return words.apply(ir::BitCast{to}).at(-1, 0);
}

/// QUANTIZE too: its result is quantised as any other is.
Outputs pass_on_real(Node& node) {
  const Wire x = node.stored(0);
  if (x.constant() != nullptr && ir::is_half(x.dtype()) &&
      node.output_tensor().dtype == DType::Float32) {
    if (const std::optional<Tensor> wide = widened_when_read(*x.constant())) {
      return node.wire(*wide);
    }
  }
  return node.weights(0,
                      node.wire(node.scalar(0, is_float(x.dtype()) ? x.dtype() : DType::Float32)));
}

/// Sparse tensors are dense since they were read.
Outputs pass_on_stored(Node& node) {
  return node.stored(0);
}

/// Rounds to a grid that has been shifted until zero lies on it.
Outputs fake_quantize(Node& node) {
  const std::int64_t bits = node.integer("num_bits");
  const auto low = static_cast<float>(node.real("min"));
  const auto high = static_cast<float>(node.real("max"));
  if (bits < 2 || bits > 16 || !(low < high)) {
    fail<ModelError>("{} bits from {} to {} make no grid", bits, low, high);
  }
  const float first = node.flag("narrow_range") ? 1 : 0;
  const auto last = static_cast<float>((1 << bits) - 1);
  const float scale = (high - low) / (last - first);
  const float zero = std::round(std::clamp(first - (low / scale), first, last));
  const float start = (first - zero) * scale;
  const Wire x =
      node.input(0).apply(ir::Activation{ir::ActivationKind::Clip, start, (last - zero) * scale});
  return ((((x + -start) / x.scalar(scale)) + 0.5).apply(UnaryKind::Floor) * scale) + start;
}

Outputs bucketize(Node& node) {
  const auto& given = node.option<std::vector<double>>("boundaries");
  const Wire x = node.input(0);
  const DType dtype = x.dtype() == DType::Float32 ? DType::Float32 : DType::Float64;
  const Wire boundaries = node.wire(from_doubles(dtype, {std::ssize(given)}, given));
  return sum((boundaries <= x.cast(dtype).unsqueeze(-1)).cast(DType::Int32), {-1}).squeeze(-1);
}

constexpr OpEntry elementwise_table[] = {
    {"ABS", unary<UnaryKind::Abs>},
    {"ADD", activated_binary<BinaryKind::Add>},
    {"ADD_N", add_all},
    {"ATAN2", arc_tangent},
    {"BITCAST", reinterpret},
    {"BITWISE_XOR", binary<BinaryKind::Xor>},
    {"BUCKETIZE", bucketize},
    {"CAST", convert},
    {"CEIL", unary<UnaryKind::Ceil>},
    {"COS", unary<UnaryKind::Cos>},
    {"DENSIFY", pass_on_stored},
    {"DEQUANTIZE", pass_on_real},
    {"DIV", activated_binary<BinaryKind::Div>},
    {"ELU", activation<ir::ActivationKind::Elu, 1>},
    {"EQUAL", binary<BinaryKind::Equal>},
    {"EXP", unary<UnaryKind::Exp>},
    {"FAKE_QUANT", fake_quantize},
    {"FLOOR", unary<UnaryKind::Floor>},
    {"FLOOR_DIV", floor_divide},
    {"FLOOR_MOD", binary<BinaryKind::Mod>},
    {"GELU", gelu},
    {"GREATER", swapped_binary<BinaryKind::Less>},
    {"GREATER_EQUAL", swapped_binary<BinaryKind::LessEqual>},
    {"HARD_SWISH", activation<ir::ActivationKind::HardSwish>},
    {"LEAKY_RELU", leaky_relu},
    {"LESS", binary<BinaryKind::Less>},
    {"LESS_EQUAL", binary<BinaryKind::LessEqual>},
    {"LOG", unary<UnaryKind::Log>},
    {"LOGICAL_AND", binary<BinaryKind::And>},
    {"LOGICAL_NOT", unary<UnaryKind::Not>},
    {"LOGICAL_OR", binary<BinaryKind::Or>},
    {"LOGISTIC", unary<UnaryKind::Sigmoid>},
    {"MAXIMUM", binary<BinaryKind::Max>},
    {"MINIMUM", binary<BinaryKind::Min>},
    {"MUL", multiply},
    {"NEG", unary<UnaryKind::Neg>},
    {"NOT_EQUAL", not_equal},
    {"POW", binary<BinaryKind::Pow>},
    {"PRELU", binary<BinaryKind::PRelu>},
    {"QUANTIZE", pass_on_real},
    {"RELU", activation<ir::ActivationKind::Relu>},
    {"RELU6", activation<ir::ActivationKind::Clip, 0, 6>},
    {"RELU_0_TO_1", activation<ir::ActivationKind::Clip, 0, 1>},
    {"RELU_N1_TO_1", activation<ir::ActivationKind::Clip, -1, 1>},
    {"RIGHT_SHIFT", shift_right},
    {"ROUND", unary<UnaryKind::Round>},
    {"RSQRT", reciprocal_root},
    {"SELECT", choose_rows},
    {"SELECT_V2", choose},
    {"SIGN", unary<UnaryKind::Sign>},
    {"SIN", unary<UnaryKind::Sin>},
    {"SQRT", unary<UnaryKind::Sqrt>},
    {"SQUARE", square},
    {"SQUARED_DIFFERENCE", squared_difference},
    {"STABLEHLO_ADD", binary<BinaryKind::Add>},
    {"STABLEHLO_AND", binary<BinaryKind::And>},
    {"STABLEHLO_MAXIMUM", binary<BinaryKind::Max>},
    {"STABLEHLO_MINIMUM", binary<BinaryKind::Min>},
    {"STABLEHLO_MULTIPLY", binary<BinaryKind::Mul>},
    {"STABLEHLO_SHIFT_LEFT", binary<BinaryKind::ShiftLeft>},
    {"SUB", activated_binary<BinaryKind::Sub>},
    {"TANH", unary<UnaryKind::Tanh>},
};

}  // namespace

const OpTable elementwise_ops = elementwise_table;

}  // namespace offramp::tflite
