#include "backends/cpu/quantized/lower_quantized.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/rewrite.hpp"
#include "passes/quantized/group.hpp"

namespace offramp::cpu {
namespace {

using ir::Patch;
using ir::ValueId;
using ir::ValueIds;
using passes::match_dequantize;
using passes::match_quantize;
using passes::QuantizedValue;

std::optional<double> constant_zero(const ir::Graph& graph, const QuantizedValue& value) {
  return value.zero_point == ValueId::None ? 0 : ir::scalar_constant(graph, value.zero_point);
}

/// Signed bytes that are quantised only to be dequantised may as well be unsigned.
Patch make_unsigned(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const auto read = match_dequantize(graph, node.output());
  if (!read || builder.dtype(read->stored) != DType::Int8 || graph.is_output(read->stored)) {
    return std::nullopt;
  }
  const auto written = match_quantize(graph, read->stored);
  if (!written || !constant_zero(graph, *read) || !constant_zero(graph, *written)) {
    return std::nullopt;
  }
  const auto moved_zero = [&](const QuantizedValue& value) {
    return builder.scalar(*constant_zero(graph, value) + 128, DType::UInt8);
  };
  const ValueId real = graph.producing_node(read->stored).input(0);
  const ValueId bytes =
      builder.add(ir::Quantize{DType::UInt8}, {real, written->scale, moved_zero(*written)});
  return ValueIds{builder.add(node.op, {bytes, read->scale, moved_zero(*read)})};
}

Patch move_bytes(ir::Builder& builder, const ir::Node& node) {
  const bool moves = node.op.traits().is_view || node.op.is<ir::Gather>();
  const auto source = moves ? match_dequantize(builder.graph(), node.input(0)) : std::nullopt;
  if (!source) {
    return std::nullopt;
  }
  ValueIds inputs = node.inputs;
  inputs[0] = source->stored;
  return ValueIds{builder.add(ir::Dequantize{DType::Float32},
                              {builder.add(node.op, inputs), source->scale, source->zero_point})};
}

bool are_alike(const ir::Graph& graph, const QuantizedValue& a, const QuantizedValue& b) {
  return graph.type(a.stored).dtype == graph.type(b.stored).dtype &&
         ir::scalar_constant(graph, a.scale) == ir::scalar_constant(graph, b.scale) &&
         constant_zero(graph, a) && constant_zero(graph, a) == constant_zero(graph, b);
}

/// Whether quantising commutes with the node, and leaves it nothing to do in floats.
bool takes_bytes(const ir::Graph& graph, const ir::Node& node) {
  const auto* pool = node.op.as<ir::Pool>();
  const bool commutes =
      node.op.is<ir::Concat>() || (pool != nullptr && pool->kind == ir::PoolKind::Max);
  return commutes && graph.has_single_use(node.output()) &&
         std::ranges::all_of(node.inputs, [&](ValueId input) {
           return match_dequantize(graph, input).has_value();
         });
}

Patch quantize_earlier(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const auto result = match_quantize(graph, node.output());
  const ValueId real = node.input(0);
  if (!result || !(ir::scalar_constant(graph, result->scale).value_or(0) > 0) ||
      graph.producer(real) == ir::NodeId::None) {
    return std::nullopt;
  }
  if (const auto source = match_dequantize(graph, real)) {
    return are_alike(graph, *source, *result) ? Patch(ValueIds{source->stored}) : std::nullopt;
  }
  const ir::Node& before = graph.producing_node(real);
  if (!takes_bytes(graph, before)) {
    return std::nullopt;
  }
  ValueIds parts = before.inputs;
  for (ValueId& part : parts) {
    part = builder.add(node.op, {part, result->scale, result->zero_point});
  }
  return ValueIds{builder.add(before.op, parts)};
}

}  // namespace

void move_quantization(ir::Graph& graph) {
  ir::rewrite_graph(graph, make_unsigned);
  const std::array<ir::Rewrite, 2> rewrites = {move_bytes, quantize_earlier};
  ir::rewrite_graph(graph, rewrites);
}

}  // namespace offramp::cpu
