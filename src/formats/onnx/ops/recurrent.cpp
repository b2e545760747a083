// RNN, GRU and LSTM. The input's part of every step is one product; the rest is a loop.

#include <cmath>

#include "formats/onnx/ops/activation.hpp"
#include "formats/onnx/ops/nesting.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/evaluation.hpp"
#include "ir/ops/quantize.hpp"
#include "tensor/storage.hpp"

namespace offramp::onnx {
namespace {

/// One direction's weights, and the settings that all steps share.
struct Cell {
  const Node* node;
  std::span<const NamedActivation> activations;
  /// [hidden, gates * hidden]
  Wire recurrence = {};
  /// GRU's bias inside the reset gate, or LSTM's peepholes; may be absent.
  Wire extra = {};

  Wire gate(Wire gates, int i) const { return gates.narrow(-1, hidden() * i, hidden()); }
  Dim hidden() const { return recurrence.size(0); }
  Wire activate(int i, Wire x) const {
    const double limit = node->real("clip", HUGE_VAL);
    return activations[i](clip(x, -limit, limit));
  }
};

/// Gives the next states from the projected input and the last ones; the first is the output.
using Step = Wires (*)(const Cell& cell, Wire input, const Wires& states);

Wires rnn_step(const Cell& cell, Wire input, const Wires& states) {
  return {cell.activate(0, input + matmul(states[0], cell.recurrence))};
}

Wires gru_step(const Cell& cell, Wire input, const Wires& states) {
  const Wire h = states[0];
  const auto leading = [&](Wire gates) { return gates.narrow(1, 0, 2 * cell.hidden()); };
  const Wire gates = cell.activate(0, leading(input) + matmul(h, leading(cell.recurrence)));
  const Wire update = cell.gate(gates, 0);
  const Wire reset = cell.gate(gates, 1);
  const Wire weights = cell.gate(cell.recurrence, 2);
  const Wire memory = cell.node->flag("linear_before_reset")
                          ? reset * plus_optional(matmul(h, weights), cell.extra)
                          : plus_optional(matmul(reset * h, weights), cell.extra);
  const Wire candidate = cell.activate(1, cell.gate(input, 2) + memory);
  return {candidate + (update * (h - candidate))};
}

Wires lstm_step(const Cell& cell, Wire input, const Wires& states) {
  const Wire gates = input + matmul(states[0], cell.recurrence);
  const auto open = [&](int i, Wire seen) {
    const Wire sum = cell.gate(gates, i);
    return cell.activate(0, cell.extra ? sum + (cell.gate(cell.extra, i) * seen) : sum);
  };
  const Wire admit = open(0, states[1]);
  const Wire keep = cell.node->flag("input_forget") ? admit.scalar(1) - admit : open(2, states[1]);
  const Wire memory = (keep * states[1]) + (admit * cell.activate(1, cell.gate(gates, 3)));
  return {open(1, memory) * cell.activations[2](memory), memory};
}

struct Recurrence {
  Step step;
  int state_count;
  std::vector<Name> activations;
};

/// Everything that one direction's steps read.
enum Captured : std::uint8_t { Inputs, Weights, Extra, Lengths };

/// Returns the next states and then the output. Finished sequences keep their state and give zeros.
Wires advance(const Recurrence& kind, Cell cell, Wire time, const Wires& states,
              const Wires& captured) {
  cell.recurrence = captured[Weights].transposed();
  cell.extra = captured[Extra];
  Wires next = kind.step(cell, captured[Inputs].gather(0, time), states);
  next.push_back(next.front());
  for (std::size_t i = 0; i < next.size(); ++i) {
    next[i] = next[i].reshape(states.front().shape());
    if (captured[Lengths]) {
      const Wire running = time < captured[Lengths];
      next[i] = where(running, next[i], i < states.size() ? states[i] : next[i].scalar(0));
    }
  }
  return next;
}

/// Input 1 or 2 for one direction, as [gates * hidden, width]. DynamicQuantizeLSTM has them as
/// bytes and transposed. They run as floats, which is more exact than quantising each step's input.
Wire weights_of(Node& node, int input, int direction) {
  const Wire given = node.input(input).of_rank(3).at(0, direction);
  if (node.definition().domain != microsoft_domain) {
    return given;
  }
  std::vector<Value> parts;
  for (const int i : {input, 6 + (2 * input), 7 + (2 * input)}) {
    const Tensor& all = node.constant_input(i);
    node.require_at_least(all.rank() > 0 ? all.shape()[0] : 0, direction + 1, "the directions");
    parts.emplace_back(narrowed_view(all, 0, direction, 1)
                           .reshaped(Shape(all.shape().begin() + 1, all.shape().end())));
  }
  const Tensor real = ir::evaluate(ir::Dequantize{DType::Float32, 1}, parts).front().tensor();
  return node.wire(transposed_view(real, {1, 0}));
}

Wires direction_inputs(Node& node, const Recurrence& kind, Wire x, int direction) {
  const Wire recurrence = weights_of(node, 2, direction);
  Wire inputs = matmul(x, weights_of(node, 1, direction).transposed());
  Wire extra =
      kind.step == lstm_step && node.has_input(7) ? node.input(7).at(0, direction) : Wire();
  if (node.has_input(3)) {
    const Wire biases = node.input(3).at(0, direction).reshape({2, recurrence.size(0)});
    Wire recurrent = biases.at(0, 1);
    if (kind.step == gru_step) {
      const Dim& hidden = recurrence.size(1);
      extra = recurrent.narrow(0, 2 * hidden, hidden);
      recurrent = concat({recurrent.narrow(0, 0, 2 * hidden), x.scalar(0).broadcast({hidden})}, 0);
    }
    inputs = inputs + (biases.at(0, 0) + recurrent);
  }
  const Wire lengths = node.has_input(4) ? node.input(4).cast(DType::Int64).along(0, 2) : Wire();
  return {inputs, recurrence, extra, lengths};
}

Wires initial_states(Node& node, const Recurrence& kind, const Dims& shape, Wire x, int direction) {
  Wires states;
  for (int i = 5; i < 5 + kind.state_count; ++i) {
    states.push_back(node.has_input(i)
                         ? node.input(i).at(node.flag("layout") ? 1 : 0, direction).reshape(shape)
                         : x.scalar(0).broadcast(shape));
  }
  return states;
}

/// Returns the last states and then the outputs of all steps, in the order of time.
Wires run_direction(Node& node, const Recurrence& kind, const Cell& cell, Wire x, int direction,
                    bool backwards) {
  const Dim& length = x.size(0);
  const Wires captured = direction_inputs(node, kind, x, direction);
  const Wires states =
      initial_states(node, kind, {x.size(1), captured[Weights].size(1)}, x, direction);
  // Streaming models take one step for each run.
  if (length == 1) {
    Wires results = advance(kind, cell, node.wire(node.dim_value(0)), states, captured);
    results.back() = results.back().unsqueeze(0);
    return results;
  }
  const auto body = [&](const Iteration& now) {
    const Wire time = backwards ? now.number.scalar_of(length - 1) - now.number : now.number;
    Wires results = advance(kind, cell, time, now.carried, now.captured);
    results.insert(results.begin(), now.condition);
    return results;
  };
  Wires results = add_loop(node, {node.wire(node.dim_value(length)), {}, states, captured, body});
  results.back() = backwards ? results.back().reverse(0) : results.back();
  return results;
}

std::vector<NamedActivation> activations_of(const Node& node, const Recurrence& kind,
                                            int directions) {
  Names names = node.has("activations") ? node.texts("activations") : kind.activations;
  Reals alphas = node.reals("activation_alpha");
  Reals betas = node.reals("activation_beta");
  if (names.empty() || names.size() % kind.activations.size() != 0) {
    require_length(names.size(), directions * kind.activations.size(), "activations");
  }
  std::vector<NamedActivation> activations;
  activations.reserve(directions * kind.activations.size());
  for (std::size_t i = 0; i < directions * kind.activations.size(); ++i) {
    activations.emplace_back(names[i % names.size()], alphas, betas);
  }
  return activations;
}

Outputs translate(Node& node, const Recurrence& kind) {
  const bool batch_first = node.flag("layout");
  // The weights' shape gives the first, and the node's outputs the second.
  node.ignore({"hidden_size", "output_sequence"});
  const Wire x = node.input(0).of_rank(3).move_axis(batch_first ? 1 : 0, 0);
  const int directions =
      node.choice<int>("direction", {{"forward", 1}, {"reverse", 1}, {"bidirectional", 2}});
  const std::vector<NamedActivation> activations = activations_of(node, kind, directions);
  const std::size_t count = kind.activations.size();
  std::vector<Wires> parts(kind.state_count + 1);
  for (int direction = 0; direction < directions; ++direction) {
    const Cell cell{&node, std::span(activations).subspan(direction * count, count)};
    const bool backwards = direction == 1 || node.text("direction", "") == "reverse";
    const Wires results = run_direction(node, kind, cell, x, direction, backwards);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[(i + 1) % parts.size()].push_back(results[i].unsqueeze(-3));
    }
  }
  Wires outputs;
  for (const Wires& part : parts) {
    const Wire joined = concat(part, -3);
    outputs.push_back(batch_first ? joined.move_axis(-2, 0) : joined);
  }
  return outputs;
}

Outputs rnn(Node& node) {
  return translate(node, {rnn_step, 1, {"Tanh"}});
}

Outputs gru(Node& node) {
  return translate(node, {gru_step, 1, {"Sigmoid", "Tanh"}});
}

Outputs lstm(Node& node) {
  return translate(node, {lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"}});
}

constexpr OpEntry recurrent_table[] = {
    {"GRU", in_float32<gru>},
    {"LSTM", in_float32<lstm>},
    {"RNN", in_float32<rnn>},
    {"DynamicQuantizeLSTM", lstm, microsoft_domain},
};

}  // namespace

OpTable recurrent_ops() {
  return recurrent_table;
}

}  // namespace offramp::onnx
