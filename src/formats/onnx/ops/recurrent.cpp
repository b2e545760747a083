// RNN, GRU and LSTM.

#include "ir/ops/recurrent.hpp"

#include "formats/onnx/ops/activation.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/evaluation.hpp"
#include "ir/ops/quantize.hpp"
#include "tensor/file_buffer.hpp"
#include "tensor/storage.hpp"

namespace offramp::onnx {
namespace {

using ir::Recurrent;
using ir::RecurrentKind;

/// Input 1 or 2. DynamicQuantizeLSTM has them as bytes and transposed. They run as floats.
Wire weights_of(Node& node, int input, int directions) {
  if (node.definition().domain != microsoft_domain) {
    // Weights that are widened only when read may stay in 16 bits on a device.
    const Wire stored = node.any_input(input);
    const std::optional<Tensor> wide = is_half(stored.dtype()) && stored.constant() != nullptr
                                           ? widened_when_read(*stored.constant())
                                           : std::nullopt;
    return wide ? node.wire(*wide).of_rank(3) : node.input(input).of_rank(3);
  }
  Wires matrices;
  for (int direction = 0; direction < directions; ++direction) {
    std::vector<Value> parts;
    for (const int i : {input, 6 + (2 * input), 7 + (2 * input)}) {
      const Tensor& all = node.constant_input(i);
      node.require_at_least(all.rank() > 0 ? all.shape()[0] : 0, direction + 1, "the directions");
      parts.emplace_back(narrowed_view(all, 0, direction, 1)
                             .reshaped(Shape(all.shape().begin() + 1, all.shape().end())));
    }
    const Tensor real = ir::evaluate(ir::Dequantize{DType::Float32, 1}, parts).front().tensor();
    matrices.push_back(node.wire(transposed_view(real, {1, 0})).unsqueeze(0));
  }
  return concat(matrices, 0);
}

/// Empty if they are the `usual` ones.
std::vector<NamedActivation> activations_of(const Node& node, const Names& usual, int directions) {
  const Names names = node.has("activations") ? node.texts("activations") : usual;
  Reals alphas = node.reals("activation_alpha");
  Reals betas = node.reals("activation_beta");
  if (names.empty() || names.size() % usual.size() != 0) {
    require_count(names.size(), directions * usual.size(), "activations");
  }
  std::vector<NamedActivation> activations;
  bool are_usual = true;
  for (std::size_t i = 0; i < directions * usual.size(); ++i) {
    activations.emplace_back(names[i % names.size()], alphas, betas);
    are_usual = are_usual && names[i % names.size()] == usual[i % usual.size()];
  }
  return are_usual ? std::vector<NamedActivation>() : activations;
}

Outputs translate(Node& node, Recurrent layer, const Names& usual_activations) {
  using enum ir::Direction;
  // The weights' shape gives the first, and the node's outputs the second.
  node.ignore({"hidden_size", "output_sequence"});
  layer.direction = node.choice<ir::Direction>(
      "direction", {{"forward", Forward}, {"reverse", Reverse}, {"bidirectional", Both}});
  layer.clip = node.real("clip", HUGE_VAL);
  const bool batch_first = node.flag("layout");
  const auto time_first = [&](int i) {
    return node.has_input(i) ? node.input(i).of_rank(3).move_axis(batch_first ? 1 : 0, 0) : Wire();
  };
  const Wire x = node.input(0).of_rank(3).move_axis(batch_first ? 1 : 0, 0);
  Wires inputs = {layer.rounds_state ? ir::rounded_to_bytes(x, {0, 1, 2}) : x,
                  weights_of(node, Recurrent::Weights, layer.directions()),
                  weights_of(node, Recurrent::Recurrence, layer.directions()),
                  node.optional_input(Recurrent::Bias),
                  node.has_input(Recurrent::Lengths)
                      ? node.input(Recurrent::Lengths).cast(DType::Int64)
                      : Wire(),
                  time_first(Recurrent::State)};
  if (layer.kind == RecurrentKind::Lstm) {
    inputs.push_back(time_first(Recurrent::Memory));
    inputs.push_back(node.optional_input(Recurrent::Peepholes));
  }
  const std::vector<NamedActivation> named =
      activations_of(node, usual_activations, layer.directions());
  const auto activate = [&](int direction, int position, Wire sums) {
    return named[(direction * usual_activations.size()) + position](sums);
  };
  Wires outputs = named.empty()
                      ? inputs.front().apply_multi(layer, {inputs.begin() + 1, inputs.end()})
                      : layer.spell_out(inputs, activate);
  for (Wire& output : outputs) {
    output = batch_first ? output.move_axis(-2, 0) : output;
  }
  return outputs;
}

Outputs rnn(Node& node) {
  return translate(node, {RecurrentKind::Plain}, {"Tanh"});
}

Outputs gru(Node& node) {
  const bool after = node.flag("linear_before_reset");
  return translate(node, {after ? RecurrentKind::GruResetAfter : RecurrentKind::GruResetBefore},
                   {"Sigmoid", "Tanh"});
}

Outputs lstm(Node& node) {
  return translate(node, {.kind = RecurrentKind::Lstm, .couples_gates = node.flag("input_forget")},
                   {"Sigmoid", "Tanh", "Tanh"});
}

Outputs dynamic_quantize_lstm(Node& node) {
  return translate(node,
                   {.kind = RecurrentKind::Lstm,
                    .couples_gates = node.flag("input_forget"),
                    .rounds_state = true},
                   {"Sigmoid", "Tanh", "Tanh"});
}

constexpr OpEntry recurrent_table[] = {
    {"GRU", in_float32<gru>},
    {"LSTM", in_float32<lstm>},
    {"RNN", in_float32<rnn>},
    {"DynamicQuantizeLSTM", dynamic_quantize_lstm, microsoft_domain},
};

}  // namespace

const OpTable recurrent_ops = recurrent_table;

}  // namespace offramp::onnx
