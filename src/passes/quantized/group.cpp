#include "passes/quantized/group.hpp"

#include <algorithm>

#include "ir/evaluation.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/views.hpp"
#include "passes/match.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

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
  if (!is_byte(graph.type(stored).dtype) || !is_float32(graph, real) || !is_float32(graph, scale) ||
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

bool has_quantization(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](NodeId id) {
    return graph.node(id).op.is<Quantize>() || graph.node(id).op.is<Dequantize>();
  });
}

std::optional<QuantizedValue> match_dequantize(const Graph& graph, ValueId value) {
  if (value == ValueId::None || graph.produced_by<Dequantize>(value) == nullptr) {
    return std::nullopt;
  }
  return per_tensor(graph, graph.producing_node(value), value, source_of(graph, value));
}

std::optional<QuantizedValue> match_quantize(const Graph& graph, ValueId value) {
  if (graph.produced_by<Quantize>(value) == nullptr) {
    return std::nullopt;
  }
  return per_tensor(graph, graph.producing_node(value), source_of(graph, value), value);
}

std::optional<Encoding> encoding_of(const Graph& graph,
                                    const std::optional<QuantizedValue>& value) {
  if (!value) {
    return std::nullopt;
  }
  const std::optional<double> scale = scalar_constant(graph, value->scale);
  const std::optional<double> zero_point =
      value->zero_point == ValueId::None ? 0 : scalar_constant(graph, value->zero_point);
  return scale && zero_point ? std::optional(Encoding{*scale, static_cast<int>(*zero_point)})
                             : std::nullopt;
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
  const Node& node = graph.producing_node(value);
  if (graph.type(node.input(1)).rank() > 0 && (op->block_size > 0 || op->axis != output_axis)) {
    return std::nullopt;
  }
  return constant_weights(graph, {node.input(0), node.input(1), node.input(2)}, output_axis);
}

std::optional<QuantizedWeights> constant_weights(const Graph& graph, const QuantizedValue& parts,
                                                 int output_axis) {
  const Tensor* values = graph.constant(parts.stored);
  if (values == nullptr || !is_byte(graph.type(parts.stored).dtype) || values->size() == 0) {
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

std::optional<QuantizedLayer> match_layer(const Graph& graph, const Node& node, const Op& op) {
  const bool is_layer = op.is<Conv>() || (op.is<MatMul>() && graph.type(node.input(1)).rank() == 2);
  const auto input = is_layer ? match_dequantize(graph, node.input(0)) : std::nullopt;
  auto weights = input ? match_weights(graph, node.input(1), op.is<Conv>() ? 0 : 1) : std::nullopt;
  return weights ? std::optional(QuantizedLayer{*input, *std::move(weights)}) : std::nullopt;
}

bool is_weight(const Graph& graph, ValueId value) {
  if (graph.produced_by<Transpose>(value) != nullptr) {
    value = source_of(graph, value);
  }
  return graph.producer(value) == NodeId::None
             ? graph.constant(value) != nullptr
             : dequantizes_weights(graph, graph.producing_node(value));
}

Tensor real_weights(const Graph& graph, ValueId value) {
  if (const Tensor* constant = graph.constant(value)) {
    return *constant;
  }
  const Node& node = graph.producing_node(value);
  auto inputs = transformed<std::vector<Value>>(node.inputs, [&](const ValueId input) {
    return input == ValueId::None ? Value() : real_weights(graph, input);
  });
  return evaluate(node.op, std::move(inputs)).front().tensor();
}

bool dequantizes_weights(const Graph& graph, const Node& node) {
  return node.op.is<Dequantize>() && std::ranges::all_of(node.inputs, [&](ValueId input) {
           return input == ValueId::None || graph.constant(input) != nullptr;
         });
}

Patch fold_dequantize(Builder& builder, const Node& node) {
  return dequantizes_weights(builder.graph(), node)
             ? Patch({builder.constant(real_weights(builder.graph(), node.output()))})
             : std::nullopt;
}

}  // namespace offramp::passes
