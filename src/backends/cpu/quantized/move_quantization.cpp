#include <algorithm>
#include <map>

#include "backends/cpu/quantized/lower_quantized.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/rewrite.hpp"
#include "passes/quantized/group.hpp"
#include "support/ranges.hpp"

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

/// Whether the node gives elements of its first input, and of a constant fill at most.
bool only_moves_bytes(const ir::Graph& graph, const ir::Node& node) {
  const auto* pad = node.op.as<ir::Pad>();
  return node.op.traits().is_view || node.op.is<ir::Gather>() ||
         (pad != nullptr &&
          (node.input(1) == ValueId::None || graph.constant(node.input(1)) != nullptr));
}

/// The nodes that read `bytes`, or what they are moved to, producers first. None unless all of that
/// ends in being dequantised.
std::optional<std::vector<ir::NodeId>> readers_up_to_floats(const ir::Graph& graph, ValueId bytes) {
  std::vector<ir::NodeId> readers;
  for (ValueIds pending = {bytes}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (graph.is_output(value)) {
      return std::nullopt;
    }
    for (const ir::NodeId id : graph.uses(value)) {
      const ir::Node& reader = graph.node(readers.emplace_back(id));
      if (std::ranges::count(reader.inputs, value) != 1 || reader.input(0) != value) {
        return std::nullopt;
      }
      if (only_moves_bytes(graph, reader)) {
        pending.push_back(reader.output());
      } else if (!reader.op.is<ir::Dequantize>() ||
                 !passes::encoding_of(graph, match_dequantize(graph, reader.output()))) {
        return std::nullopt;
      }
    }
  }
  return readers;
}

/// Signed bytes that are quantised only to be dequantised may as well be unsigned.
void make_unsigned(ir::Graph& graph, ir::NodeId quantize) {
  const ValueId stored = graph.node(quantize).output();
  const bool is_signed = graph.type(stored).dtype == DType::Int8 &&
                         passes::encoding_of(graph, match_quantize(graph, stored));
  const auto readers = is_signed ? readers_up_to_floats(graph, stored) : std::nullopt;
  if (!readers) {
    return;
  }
  std::map<ValueId, ValueId> twins;
  for (const ir::NodeId id : joined({quantize}, *readers)) {
    const ir::Node& node = graph.node(id);
    ir::Builder builder(graph, id);
    ValueIds inputs = node.inputs;
    inputs[0] = id == quantize ? inputs[0] : twins.at(inputs[0]);
    // A zero point and a fill value move with the bytes.
    if (node.op.is<ir::Pad>() || !only_moves_bytes(graph, node)) {
      const std::size_t last = node.op.is<ir::Pad>() ? 1 : 2;
      const double given =
          node.input(last) == ValueId::None ? 0 : *ir::scalar_constant(graph, inputs[last]);
      inputs.resize(last);
      inputs.push_back(builder.scalar(given + 128, DType::UInt8));
    }
    const ValueId twin = builder.add(id == quantize ? ir::Quantize{DType::UInt8} : node.op, inputs);
    if (node.op.is<ir::Dequantize>()) {
      graph.replace_uses(node.output(), twin);
    }
    twins[node.output()] = twin;
  }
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
  for (const ir::NodeId id : graph.nodes()) {
    if (graph.node(id).op.is<ir::Quantize>()) {
      make_unsigned(graph, id);
    }
  }
  graph.compact();
  const std::array<ir::Rewrite, 2> rewrites = {move_bytes, quantize_earlier};
  ir::rewrite_graph(graph, rewrites);
}

}  // namespace offramp::cpu
