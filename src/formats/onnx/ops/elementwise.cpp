#include "ir/ops/elementwise.hpp"

#include <algorithm>
#include <limits>

#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/scope.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

/// Before opset 7, `axis` says where B's axes lie among A's.
Wire second_operand(Node& node) {
  const Wire b = node.input(1);
  if (node.opset() >= 7) {
    return b;
  }
  if (!node.flag("broadcast") || !node.has("axis")) {
    node.ignore({"axis"});
    return b;
  }
  const Wire a = node.input(0);
  const int trailing = a.rank() - a.axis(node.integer("axis")) - b.rank();
  return b.reshape(joined(b.shape(), Dims(std::max(trailing, 0), 1)));
}

template <UnaryKind kind>
Outputs unary(Node& node) {
  return node.input(0).apply(kind);
}

template <BinaryKind kind>
Outputs binary(Node& node) {
  return node.input(0).apply(kind, second_operand(node));
}

template <BinaryKind kind>
Outputs swapped(Node& node) {
  return second_operand(node).apply(kind, node.input(0));
}

/// In groups, and then their results likewise. In one row, the shape of each partial result would
/// name the open sizes of all inputs before it, which is quadratic.
Wire fold_in_groups(Wires inputs, BinaryKind kind) {
  constexpr std::size_t group = 16;
  while (inputs.size() > 1) {
    Wires results;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i % group == 0) {
        results.push_back(inputs[i]);
      } else {
        results.back() = results.back().apply(kind, inputs[i]);
      }
    }
    inputs = std::move(results);
  }
  return inputs.front();
}

Wire fold_inputs(Node& node, BinaryKind kind) {
  return fold_in_groups(node.inputs(), kind);
}

template <BinaryKind kind>
Outputs variadic(Node& node) {
  return fold_inputs(node, kind);
}

Outputs mean(Node& node) {
  return fold_inputs(node, BinaryKind::Add).apply(BinaryKind::Div, node.input_count());
}

Outputs modulo(Node& node) {
  return node.input(0).apply(node.flag("fmod") ? BinaryKind::Fmod : BinaryKind::Mod, node.input(1));
}

Outputs power(Node& node) {
  const Wire base = node.input(0);
  const Wire exponent = second_operand(node);
  DType common = base.dtype();
  if (is_integer(common) && is_float(exponent.dtype())) {
    common = DType::Float64;
  } else if (is_float(common) && bit_width(common) < 32 && exponent.dtype() != common) {
    common = DType::Float32;
  }
  return base.cast(common).apply(BinaryKind::Pow, exponent.cast(common)).cast(base.dtype());
}

Outputs bit_shift(Node& node) {
  const auto kind = node.choice<BinaryKind>(
      "direction", {{"LEFT", BinaryKind::ShiftLeft}, {"RIGHT", BinaryKind::ShiftRight}});
  const Wire x = node.input(0);
  if (!is_signed_integer(x.dtype())) {
    return x.apply(kind, node.input(1));
  }
  // Inverting a negative number before and after makes the zeros that come in ones.
  const DType bits = x.dtype() == DType::Int8    ? DType::UInt8
                     : x.dtype() == DType::Int16 ? DType::UInt16
                     : x.dtype() == DType::Int32 ? DType::UInt32
                                                 : DType::UInt64;
  const Wire fill = kind == BinaryKind::ShiftLeft
                        ? x.scalar(0)
                        : where(x < x.scalar(0), x.scalar(-1), x.scalar(0));
  const Wire shifted =
      x.apply(BinaryKind::Xor, fill).cast(bits).apply(kind, node.input(1).cast(bits));
  return shifted.cast(x.dtype()).apply(BinaryKind::Xor, fill);
}

Outputs is_infinite(Node& node) {
  const Wire x = node.input(0).widened();
  const auto is = [&](Name attribute, double infinity) {
    // Nothing equals NaN.
    const double never = std::numeric_limits<double>::quiet_NaN();
    return x.apply(BinaryKind::Equal, node.flag(attribute, true) ? infinity : never);
  };
  const double infinity = std::numeric_limits<double>::infinity();
  const Wire positive = is("detect_positive", infinity);
  return positive.apply(BinaryKind::Or, is("detect_negative", -infinity));
}

Outputs select(Node& node) {
  const Wire chosen = where(node.input(0), node.input(1), node.input(2));
  const auto has_special = [&](int i) {
    const Dims sizes = node.known_dims(node.input(i).id()).value_or(Dims());
    return contains(sizes, Dim(0)) || contains(sizes, Dim(-1));
  };
  if (const auto sizes = node.known_dims(chosen.id());
      sizes && (has_special(1) || has_special(2))) {
    for (const Dim& size : *sizes) {
      if (!size.is_symbol()) {
        node.scope().session().chosen_specials.insert(size);
      }
    }
  }
  return chosen;
}

Wire cast_to(Node& node, DType to) {
  const Wire x = node.input(0);
  const auto rounding =
      node.choice<ExponentRounding>("round_mode", {{"up", ExponentRounding::Up},
                                                   {"down", ExponentRounding::Down},
                                                   {"nearest", ExponentRounding::Nearest}});
  const ir::Cast cast{to, {node.flag("saturate", true), rounding}};
  return x.dtype() == to ? x : x.apply(cast);
}

/// Opset 1 names the type.
DType named_type(const Node& node) {
  using enum DType;
  return node.choice<DType>("to", {{"FLOAT", Float32},
                                   {"DOUBLE", Float64},
                                   {"FLOAT16", Float16},
                                   {"INT8", Int8},
                                   {"INT16", Int16},
                                   {"INT32", Int32},
                                   {"INT64", Int64},
                                   {"UINT8", UInt8},
                                   {"UINT16", UInt16},
                                   {"UINT32", UInt32},
                                   {"UINT64", UInt64},
                                   {"BOOL", Bool}});
}

Outputs cast(Node& node) {
  const bool named = !node.attribute("to").texts.empty();
  return cast_to(node, named ? named_type(node) : node.element_type("to"));
}

Outputs cast_like(Node& node) {
  const DType known = node.any_input(1).type().dtype;
  return cast_to(node, known == DType::Undefined ? node.input(1).dtype() : known);
}

Outputs identity(Node& node) {
  return node.any_input(0);
}

Outputs bias_add(Node& node) {
  return node.input(0) + node.input(1) + node.input(2);
}

Outputs gated_add(Node& node) {
  return node.input(0) + (node.input(1) * node.input(2));
}

constexpr OpEntry elementwise_table[] = {
    {"Abs", unary<UnaryKind::Abs>},
    {"Acos", unary<UnaryKind::Acos>},
    {"Acosh", unary<UnaryKind::Acosh>},
    {"Add", binary<BinaryKind::Add>},
    {"And", binary<BinaryKind::And>},
    {"Asin", unary<UnaryKind::Asin>},
    {"Asinh", unary<UnaryKind::Asinh>},
    {"Atan", unary<UnaryKind::Atan>},
    {"Atanh", unary<UnaryKind::Atanh>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<BinaryKind::And>},
    {"BitwiseNot", unary<UnaryKind::Not>},
    {"BitwiseOr", binary<BinaryKind::Or>},
    {"BitwiseXor", binary<BinaryKind::Xor>},
    {"Cast", cast},
    {"CastLike", cast_like},
    {"Ceil", unary<UnaryKind::Ceil>},
    {"Cos", unary<UnaryKind::Cos>},
    {"Cosh", unary<UnaryKind::Cosh>},
    {"Div", binary<BinaryKind::Div>},
    {"Equal", binary<BinaryKind::Equal>},
    {"Erf", unary<UnaryKind::Erf>},
    {"Exp", unary<UnaryKind::Exp>},
    {"Floor", unary<UnaryKind::Floor>},
    {"Greater", swapped<BinaryKind::Less>},
    {"GreaterOrEqual", swapped<BinaryKind::LessEqual>},
    {"Identity", identity},
    {"IsInf", is_infinite},
    {"IsNaN", unary<UnaryKind::IsNan>},
    {"Less", binary<BinaryKind::Less>},
    {"LessOrEqual", binary<BinaryKind::LessEqual>},
    {"Log", unary<UnaryKind::Log>},
    {"Max", variadic<BinaryKind::Max>},
    {"Mean", in_float32<mean>},
    {"Min", variadic<BinaryKind::Min>},
    {"Mod", modulo},
    {"Mul", binary<BinaryKind::Mul>},
    {"Neg", unary<UnaryKind::Neg>},
    {"Not", unary<UnaryKind::Not>},
    {"Or", binary<BinaryKind::Or>},
    {"Pow", power},
    {"Reciprocal", unary<UnaryKind::Reciprocal>},
    {"Round", unary<UnaryKind::Round>},
    {"Sigmoid", unary<UnaryKind::Sigmoid>},
    {"Sign", unary<UnaryKind::Sign>},
    {"Sin", unary<UnaryKind::Sin>},
    {"Sinh", unary<UnaryKind::Sinh>},
    {"Softplus", unary<UnaryKind::Softplus>},
    {"Sqrt", unary<UnaryKind::Sqrt>},
    {"Sub", binary<BinaryKind::Sub>},
    {"Sum", in_float32<variadic<BinaryKind::Add>>},
    {"Tan", unary<UnaryKind::Tan>},
    {"Tanh", unary<UnaryKind::Tanh>},
    {"Where", select},
    {"Xor", binary<BinaryKind::Xor>},
    {"BiasAdd", in_float32<bias_add>, microsoft_domain},
    {"GatedAdd", in_float32<gated_add>, microsoft_domain},
};

}  // namespace

const OpTable elementwise_ops = elementwise_table;

}  // namespace offramp::onnx
