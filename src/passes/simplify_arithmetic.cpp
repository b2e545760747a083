#include <cmath>

#include "ir/ops/views.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"
#include "tensor/dtype.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

bool is_neutral(BinaryKind kind, double operand, DType dtype) {
  using enum BinaryKind;
  if (kind == Add || kind == Sub) {
    // Adding +0 turns -0 into +0, which decides the sign of an infinity further on.
    return operand == 0 && (!is_float(dtype) || std::signbit(operand) == (kind == Add));
  }
  return operand == 1 && (kind == Mul || kind == Div || kind == Pow);
}

Patch simplify_binary(Builder& builder, const Node& node, BinaryKind kind) {
  for (int side = is_commutative(kind) ? 0 : 1; side < 2; ++side) {
    const ValueId x = node.input(1 - side);
    const std::optional<double> scalar = scalar_constant(builder.graph(), node.input(side));
    if (!scalar || builder.type(x) != builder.type(node.output())) {
      continue;
    }
    if (is_neutral(kind, *scalar, builder.dtype(x))) {
      return ValueIds{x};
    }
    if (kind == BinaryKind::Pow && is_float(builder.dtype(x)) && (scalar == 2 || scalar == 3)) {
      const ValueId square = builder.binary(BinaryKind::Mul, x, x);
      return ValueIds{scalar == 2 ? square : builder.binary(BinaryKind::Mul, square, x)};
    }
  }
  return std::nullopt;
}

/// The op broadcasts by itself, so a Broadcast is needless where the other operands give the shape.
Patch bypass_broadcast(Builder& builder, const Node& node) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (builder.graph().produced_by<Broadcast>(node.inputs[i]) == nullptr) {
      continue;
    }
    ValueIds inputs = node.inputs;
    inputs[i] = source_of(builder.graph(), inputs[i]);
    const ValueId result = builder.add(node.op, std::move(inputs));
    if (builder.type(result) == builder.type(node.output())) {
      return ValueIds{result};
    }
  }
  return std::nullopt;
}

}  // namespace

Patch simplify_arithmetic(Builder& builder, const Node& node) {
  if (const auto* cast = node.op.as<Cast>(); cast != nullptr) {
    return cast->to == builder.dtype(node.input(0)) ? Patch(node.inputs) : std::nullopt;
  }
  if (const auto* binary = node.op.as<Binary>()) {
    const Patch patch = simplify_binary(builder, node, binary->kind);
    return patch ? patch : bypass_broadcast(builder, node);
  }
  return node.op.is<Select>() ? bypass_broadcast(builder, node) : std::nullopt;
}

}  // namespace offramp::passes
