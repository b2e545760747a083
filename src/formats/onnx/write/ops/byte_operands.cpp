#include "formats/onnx/write/ops/byte_operands.hpp"

#include <algorithm>

#include "ir/ops/elementwise.hpp"
#include "ir/rewrite.hpp"
#include "tensor/convert.hpp"

namespace offramp::onnx {
namespace {

using ir::ValueId;

struct Operand {
  Name data;
  Name zero = {};
};

/// The 8-bit value that `value` is a cast of, or `None`.
ValueId narrow_source(const ir::Graph& graph, ValueId value) {
  if (graph.produced_by<ir::Cast>(value) == nullptr) {
    return ValueId::None;
  }
  const ValueId source = graph.producing_node(value).input(0);
  return bytes.has(graph.type(source).dtype) ? source : ValueId::None;
}

/// Folding has subtracted the zero point of weights. Any that brings them back in range will do.
std::optional<Operand> narrow_weights(const NodeWriter& w, const Tensor& weights) {
  std::vector<std::int64_t> values = to_ints(weights);
  std::int64_t low = 0;
  std::int64_t high = 0;
  for (const std::int64_t value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  if (high - low > 255) {
    return std::nullopt;
  }
  for (std::int64_t& value : values) {
    value -= low;
  }
  return Operand{w.out.constant(from_ints(DType::UInt8, weights.shape(), values)),
                 w.scalar(static_cast<double>(-low), DType::UInt8)};
}

std::optional<Operand> narrow_operand(const NodeWriter& w, ValueId value) {
  const ir::Graph& graph = w.graph;
  if (const Tensor* weights = graph.constant(value)) {
    return narrow_weights(w, *weights);
  }
  if (const ValueId data = narrow_source(graph, value); data != ValueId::None) {
    return Operand{w.names[data]};
  }
  const auto* difference = graph.produced_by<ir::Binary>(value);
  if (difference == nullptr || difference->kind != ir::BinaryKind::Sub) {
    return std::nullopt;
  }
  const ir::Node& node = graph.producing_node(value);
  const ValueId data = narrow_source(graph, node.input(0));
  if (data == ValueId::None || graph.type(node.input(1)).rank() > 0) {
    return std::nullopt;
  }
  const DType dtype = graph.type(data).dtype;
  const ValueId zero = narrow_source(graph, node.input(1));
  if (zero != ValueId::None && graph.type(zero).dtype == dtype) {
    return Operand{w.names[data], w.names[zero]};
  }
  const std::optional<double> fixed = ir::scalar_constant(graph, node.input(1));
  const double lowest = dtype == DType::Int8 ? -128 : 0;
  if (fixed && *fixed >= lowest && *fixed <= lowest + 255) {
    return Operand{w.names[data], w.scalar(*fixed, dtype)};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Names> byte_operands(const NodeWriter& w) {
  if (w.dtype() != DType::Int32 || w.has_input(2)) {
    return std::nullopt;
  }
  const std::optional<Operand> a = narrow_operand(w, w.node.input(0));
  const std::optional<Operand> b = narrow_operand(w, w.node.input(1));
  return a && b ? std::optional(Names{a->data, b->data, a->zero, b->zero}) : std::nullopt;
}

}  // namespace offramp::onnx
