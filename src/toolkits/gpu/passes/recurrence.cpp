#include "toolkits/gpu/passes/recurrence.hpp"

#include "ir/evaluation.hpp"
#include "ir/inference.hpp"
#include "ir/rewrite.hpp"
#include "toolkits/gpu/passes/partition.hpp"

namespace offramp::gpu {
namespace {

using ir::Recurrent;
using ir::Wire;

/// A value that rests on constants alone.
Tensor computed(const ir::Graph& graph, ir::ValueId value) {
  if (const Tensor* constant = graph.constant(value)) {
    return *constant;
  }
  const ir::Node& node = graph.producing_node(value);
  auto inputs = transformed<std::vector<Value>>(
      node.inputs, [&](ir::ValueId input) { return Value(computed(graph, input)); });
  return ir::evaluate(node.op, std::move(inputs)).front().tensor();
}

/// `derived` as a constant, if its one `source` is.
Wire folded(Wire derived, Wire source) {
  ir::Builder& builder = derived.builder();
  return source.constant() == nullptr
             ? derived
             : Wire(builder, builder.constant(computed(builder.graph(), derived.id())));
}

ir::Patch split_layer(ir::Builder& builder, const ir::Node& node, Precision precision) {
  const auto* layer = node.op.as<Recurrent>();
  if (layer == nullptr) {
    return std::nullopt;
  }
  ir::Wires in = wires_of(builder, node.inputs);
  in.resize(Recurrent::Peepholes + 1);
  const Wire x = in[Recurrent::Data];
  const Dim& steps = x.size(0);
  const Dim hidden = in[Recurrent::Recurrence].size(2);
  const Dim gates = hidden * layer->gate_count();
  const Dim columns = gates * layer->directions();

  const Wire weights = in[Recurrent::Weights];
  Wire projected = matmul(x, folded(weights.reshape({columns, x.size(2)}).transposed(), weights));
  Wire reset_bias;
  if (const Wire biases = in[Recurrent::Bias]) {
    Wire second = biases.narrow(1, gates, gates);
    if (layer->kind == ir::RecurrentKind::GruResetAfter) {
      reset_bias = folded(second.narrow(1, 2 * hidden, hidden), biases);
      second = ir::concat(
          {second.narrow(1, 0, 2 * hidden), x.scalar(0).broadcast(reset_bias.shape())}, 1);
    }
    projected =
        projected + folded((biases.narrow(1, 0, gates) + second).reshape({columns}), biases);
  }
  const Wire all =
      projected.reshape({steps, x.size(1), layer->directions(), gates})
          .apply(Recurrence{*layer, factor_type(node, x.dtype(), precision)},
                 {in[Recurrent::Recurrence], reset_bias, in[Recurrent::Lengths],
                  in[Recurrent::State], in[Recurrent::Memory], in[Recurrent::Peepholes]});
  ir::ValueIds results = {all.narrow(0, 0, steps).id()};
  for (int i = 0; i < layer->state_count(); ++i) {
    results.push_back(all.at(0, steps + i).id());
  }
  return results;
}

}  // namespace

ir::Types Recurrence::infer(ir::Inference& inference) const {
  const ir::Type& x = inference.input(Projected);
  return {{x.dtype,
           {x.shape[0] + layer.state_count(), x.shape[2], x.shape[1],
            inference.input(Weights).shape[2]}}};
}

std::optional<std::string> refuse_recurrent(const ir::Graph& graph, const ir::Node& node) {
  // One core reads all the weights in each step. Past this, the whole GPU and a launch are faster.
  constexpr std::int64_t most_weights = 1 << 20;
  const ir::Type& weights = graph.type(node.inputs[Recurrent::Recurrence]);
  const std::optional<Shape> shape = constants_of(weights.shape);
  if (weights.dtype != DType::Float32) {
    return "its recurrent kernel is for float32";
  }
  if (!shape || (*shape)[1] * (*shape)[2] > most_weights) {
    return "its recurrent kernel is for up to 2^20 recurrence weights";
  }
  if (graph.type(node.inputs[Recurrent::Data]).shape[0] == 1) {
    return "a single step needs no recurrent kernel";
  }
  return std::nullopt;
}

void split_recurrent_layers(ir::Graph& graph, Precision precision) {
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return split_layer(builder, node, precision);
  });
}

}  // namespace offramp::gpu
