#include "backends/cuda/lowering/pad_channels.hpp"

#include "ir/ops/activation.hpp"
#include "ir/ops/conv.hpp"
#include "ir/rewrite.hpp"
#include "support/checked.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/lower/window.hpp"

namespace offramp::cuda {
namespace {

bool is_plain_conv(const ir::Graph& graph, const ir::Node& node, const Settings& settings) {
  const auto* conv = node.op.as<ir::Conv>();
  const auto is_fixed = [&](ir::ValueId it) {
    return it == ir::ValueId::None || graph.constant(it) != nullptr;
  };
  return conv != nullptr && conv->groups == 1 && is_fixed(node.inputs[1]) &&
         is_fixed(node.inputs.back()) &&
         bit_width(settings.factor_type(node, graph.type(node.output()).dtype)) == 16;
}

/// The node that makes a value which has no other reader.
const ir::Node* only_source(const ir::Graph& graph, ir::ValueId value) {
  return graph.has_single_use(value) && graph.producer(value) != ir::NodeId::None
             ? &graph.producing_node(value)
             : nullptr;
}

ir::ValueId with_zeros(ir::Builder& builder, ir::ValueId constant, int axis) {
  const Tensor given = *builder.graph().constant(constant);
  Shape shape = given.shape();
  shape[axis] = round_up(shape[axis], channel_vector);
  const Tensor padded(given.dtype(), shape);
  copy_elements(given, narrowed_view(padded, axis, 0, given.shape()[axis]));
  return builder.constant(padded);
}

ir::Patch pad_input(ir::Builder& builder, const ir::Node& node, const Settings& settings) {
  const ir::Graph& graph = builder.graph();
  if (!is_plain_conv(graph, node, settings) ||
      graph.constant(node.inputs[1])->shape()[1] % channel_vector == 0 ||
      filters_one_channel(graph.constant(node.inputs[1])->shape())) {
    return std::nullopt;
  }
  const ir::Node* first = only_source(graph, node.inputs[0]);
  const ir::Node* between = first != nullptr && first->op.is<ir::Activation>() ? first : nullptr;
  first = between != nullptr ? only_source(graph, between->inputs[0]) : first;
  if (first == nullptr || !is_plain_conv(graph, *first, settings) ||
      (between != nullptr && between->keep_precision)) {
    return std::nullopt;
  }
  ir::ValueIds inputs = first->inputs;
  std::erase(inputs, ir::ValueId::None);
  for (ir::ValueId& parameter : std::span(inputs).subspan(1)) {
    parameter = with_zeros(builder, parameter, 0);
  }
  ir::ValueId x = ir::Builder(builder.graph(), first->sources).add(first->op, inputs);
  if (between != nullptr) {
    x = ir::Builder(builder.graph(), between->sources).add(between->op, {x});
  }
  inputs = node.inputs;
  inputs[0] = x;
  inputs[1] = with_zeros(builder, inputs[1], 1);
  return ir::ValueIds{builder.add(node.op, inputs)};
}

}  // namespace

bool filters_one_channel(const Shape& weights) {
  return weights[1] == 1 && weights[0] < channel_vector &&
         element_count(weights) <= weights[0] * gpu::most_unrolled_taps;
}

void pad_channels(ir::Graph& graph, const Settings& settings) {
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return pad_input(builder, node, settings);
  });
}

}  // namespace offramp::cuda
