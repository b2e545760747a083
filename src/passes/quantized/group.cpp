#include "passes/quantized/group.hpp"

#include "ir/ops/quantize.hpp"
#include "passes/match.hpp"
#include "tensor/convert.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

bool is_float32(const Graph& graph, ValueId value) {
  return graph.type(value).dtype == DType::Float32;
}

/// `node` is a Quantize or a Dequantize between `real` and `stored`.
std::optional<QuantizedValue> per_tensor(const Graph& graph, const Node& node, ValueId real,
                                         ValueId stored) {
  const ValueId scale = node.input(1);
  if (!is_byte(graph, stored) || !is_float32(graph, real) || !is_float32(graph, scale) ||
      graph.type(scale).rank() > 0) {
    return std::nullopt;
  }
  return QuantizedValue{stored, scale, node.input(2)};
}

/// None unless the parameter is absent or a constant.
template <class T>
std::optional<std::vector<T>> per_channel(const Graph& graph, ValueId parameter, T absent,
                                          std::int64_t channels) {
  std::vector<T> values(channels, absent);
  if (parameter == ValueId::None) {
    return values;
  }
  const Tensor* constant = graph.constant(parameter);
  if (constant == nullptr) {
    return std::nullopt;
  }
  const std::vector<double> given = to_doubles(*constant);
  for (std::int64_t i = 0; i < channels; ++i) {
    values[i] = static_cast<T>(given[constant->rank() == 0 ? 0 : i]);
  }
  return values;
}

}  // namespace

bool is_byte(const Graph& graph, ValueId value) {
  const DType dtype = graph.type(value).dtype;
  return dtype == DType::Int8 || dtype == DType::UInt8;
}

std::optional<QuantizedValue> match_dequantize(const Graph& graph, ValueId value) {
  if (value == ValueId::None || graph.produced_by<Dequantize>(value) == nullptr) {
    return std::nullopt;
  }
  return per_tensor(graph, graph.node(graph.producer(value)), value, source_of(graph, value));
}

std::optional<QuantizedValue> match_quantize(const Graph& graph, ValueId value) {
  if (graph.produced_by<Quantize>(value) == nullptr) {
    return std::nullopt;
  }
  return per_tensor(graph, graph.node(graph.producer(value)), source_of(graph, value), value);
}

std::optional<QuantizedValue> quantized_result(const Graph& graph, ValueId value) {
  if (!graph.has_single_use(value)) {
    return std::nullopt;
  }
  const Node& reader = graph.node(graph.uses(value).front());
  return reader.op.is<Quantize>() && reader.input(0) == value
             ? match_quantize(graph, reader.output())
             : std::nullopt;
}

std::optional<QuantizedWeights> match_weights(const Graph& graph, ValueId value, int output_axis) {
  const auto* op = graph.produced_by<Dequantize>(value);
  if (op == nullptr || !is_float32(graph, value)) {
    return std::nullopt;
  }
  const Node& node = graph.node(graph.producer(value));
  if (graph.type(node.input(1)).rank() > 0 && (op->block_size > 0 || op->axis != output_axis)) {
    return std::nullopt;
  }
  return constant_weights(graph, {node.input(0), node.input(1), node.input(2)}, output_axis);
}

std::optional<QuantizedWeights> constant_weights(const Graph& graph, const QuantizedValue& parts,
                                                 int output_axis) {
  const Tensor* values = graph.constant(parts.stored);
  if (values == nullptr || !is_byte(graph, parts.stored) || values->size() == 0) {
    return std::nullopt;
  }
  const std::int64_t channels = values->shape()[output_axis];
  auto scales = per_channel(graph, parts.scale, 1.0F, channels);
  auto zero_points = per_channel(graph, parts.zero_point, 0, channels);
  if (!scales || !zero_points) {
    return std::nullopt;
  }
  return QuantizedWeights{*values, std::move(*scales), std::move(*zero_points)};
}

}  // namespace offramp::passes
