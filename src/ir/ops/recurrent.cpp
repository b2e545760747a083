#include "ir/ops/recurrent.hpp"

#include "ir/loop_builder.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// One direction's weights, and the settings that all steps share.
struct Cell {
  const Recurrent* layer;
  const Recurrent::Activate* activation;
  int direction;
  /// [hidden, gates * hidden]
  Wire recurrence = {};
  /// GRU's bias inside the reset gate, or LSTM's peepholes; may be absent.
  Wire extra = {};

  Wire gate(Wire gates, int i) const { return gates.narrow(-1, hidden() * i, hidden()); }
  Dim hidden() const { return recurrence.size(0); }
  Wire activate(int i, Wire x) const {
    const Activation bounded{ActivationKind::Clip, -layer->clip, layer->clip};
    return (*activation)(direction, i, layer->clip == HUGE_VAL ? x : x.apply(bounded));
  }
};

// Each gives the next states from the projected input and the last ones; the first is the output.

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
  const Wire memory = cell.layer->kind == RecurrentKind::GruResetAfter
                          ? reset * plus_optional(matmul(h, weights), cell.extra)
                          : plus_optional(matmul(reset * h, weights), cell.extra);
  const Wire candidate = cell.activate(1, cell.gate(input, 2) + memory);
  return {candidate + (update * (h - candidate))};
}

Wires lstm_step(const Cell& cell, Wire input, const Wires& states) {
  const Wire state = cell.layer->rounds_state ? rounded_to_bytes(states[0], {1}) : states[0];
  const Wire gates = input + matmul(state, cell.recurrence);
  const auto open = [&](int i, Wire seen) {
    const Wire sum = cell.gate(gates, i);
    return cell.activate(0, cell.extra ? sum + (cell.gate(cell.extra, i) * seen) : sum);
  };
  const Wire admit = open(0, states[1]);
  const Wire keep = cell.layer->couples_gates ? admit.scalar(1) - admit : open(2, states[1]);
  const Wire memory = (keep * states[1]) + (admit * cell.activate(1, cell.gate(gates, 3)));
  return {open(1, memory) * (*cell.activation)(cell.direction, 2, memory), memory};
}

/// Everything that one direction's steps read.
enum Captured : std::uint8_t { Projected, StateWeights, Extra, SampleLengths };

/// Returns the next states and then the output.
Wires advance(Cell cell, Wire time, const Wires& states, const Wires& captured) {
  const RecurrentKind kind = cell.layer->kind;
  const auto step = kind == RecurrentKind::Plain  ? rnn_step
                    : kind == RecurrentKind::Lstm ? lstm_step
                                                  : gru_step;
  cell.recurrence = captured[StateWeights].transposed();
  cell.extra = captured[Extra];
  Wires next = step(cell, captured[Projected].gather(0, time), states);
  next.push_back(next.front());
  for (std::size_t i = 0; i < next.size(); ++i) {
    next[i] = next[i].reshape(states.front().shape());
    if (captured[SampleLengths]) {
      const Wire running = time < captured[SampleLengths];
      next[i] = where(running, next[i], i < states.size() ? states[i] : next[i].scalar(0));
    }
  }
  return next;
}

Wires direction_inputs(const Cell& cell, const Wires& inputs) {
  const auto own = [&](int i) { return inputs[i] ? inputs[i].at(0, cell.direction) : Wire(); };
  const Wire x = inputs[Recurrent::Data];
  const Wire recurrence = own(Recurrent::Recurrence).of_rank(2);
  Wire projected = matmul(x, own(Recurrent::Weights).of_rank(2).transposed());
  Wire extra = own(Recurrent::Peepholes);
  if (inputs[Recurrent::Bias]) {
    const Wire biases = own(Recurrent::Bias).reshape({2, recurrence.size(0)});
    Wire recurrent = biases.at(0, 1);
    if (cell.layer->gate_count() == 3) {
      const Dim& hidden = recurrence.size(1);
      extra = recurrent.narrow(0, 2 * hidden, hidden);
      recurrent = concat({recurrent.narrow(0, 0, 2 * hidden), x.scalar(0).broadcast({hidden})}, 0);
    }
    projected = projected + (biases.at(0, 0) + recurrent);
  }
  const Wire lengths = inputs[Recurrent::Lengths];
  return {projected, recurrence, extra, lengths ? lengths.along(0, 2) : Wire()};
}

/// Returns the last states and then the outputs of all steps, in the order of time.
Wires run_direction(const Cell& cell, const Wires& inputs) {
  const Wire x = inputs[Recurrent::Data];
  Builder& builder = x.builder();
  const Dim& length = x.size(0);
  const Wires captured = direction_inputs(cell, inputs);
  const Dims shape = {x.size(1), captured[StateWeights].size(1)};
  Wires states;
  for (int i = 0; i < cell.layer->state_count(); ++i) {
    const Wire given = inputs[Recurrent::State + i];
    states.push_back(given ? given.at(0, cell.direction).reshape(shape)
                           : x.scalar(0).broadcast(shape));
  }
  // Streaming models take one step for each run.
  if (length == 1) {
    Wires results = advance(cell, {builder, builder.dim_value(0)}, states, captured);
    results.back() = results.back().unsqueeze(0);
    return results;
  }
  const bool backwards = cell.layer->runs_backwards(cell.direction);
  const auto body = [&](const Iteration& now) {
    const Wire time = backwards ? now.number.scalar_of(length - 1) - now.number : now.number;
    Wires results = advance(cell, time, now.carried, now.captured);
    results.insert(results.begin(), now.condition);
    return results;
  };
  Wires results =
      add_loop(builder, {{builder, builder.dim_value(length)}, {}, states, captured, body});
  results.back() = backwards ? results.back().reverse(0) : results.back();
  return results;
}

}  // namespace

Wire rounded_to_bytes(Wire x, const std::vector<int>& axes) {
  const Wire low = x.apply(Reduce{ReduceKind::Min, axes}).apply(BinaryKind::Min, 0.0);
  const Wire range = x.apply(Reduce{ReduceKind::Max, axes}).apply(BinaryKind::Max, 0.0) - low;
  const Wire scale = where(equal(range, x.scalar(0)), x.scalar(1), range / x.scalar(255));
  const Wire least = (low / scale).apply(UnaryKind::Round);
  return (x / scale).apply(UnaryKind::Round).apply(BinaryKind::Min, least + 255) * scale;
}

Wires Recurrent::spell_out(Wires inputs, const Activate& activate) const {
  inputs.resize(Peepholes + 1);
  std::vector<Wires> parts(state_count() + 1);
  for (int index = 0; index < directions(); ++index) {
    const Wires results = run_direction({this, &activate, index}, inputs);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[(i + 1) % parts.size()].push_back(results[i].unsqueeze(-3));
    }
  }
  return transformed<Wires>(parts, [](const Wires& part) { return concat(part, -3); });
}

void Recurrent::fields(Fields& fields) const {
  fields("kind", kind)("direction", direction)("clip", clip)("couples_gates", couples_gates);
  fields("rounds_state", rounds_state);
}

Types Recurrent::infer(Inference& inference) const {
  const Type& x = inference.input(Data);
  require_float(x, "the input");
  require_rank(x, 3, "the input");
  require_rank(inference.input(Recurrence), 3, "the recurrence weights");
  const Dim hidden = inference.input(Recurrence).shape[2];
  const Dim gates = hidden * gate_count();
  const Dims state = {directions(), x.shape[1], hidden};
  const auto require = [&](int i, const Dims& shape, std::string_view subject) {
    if (i < Bias || inference.has_input(i)) {
      require_dtype(inference.input(i), i == Lengths ? DType::Int64 : x.dtype, subject);
      require_shape(inference, inference.input(i), shape, subject);
    }
  };
  require(Weights, {directions(), gates, x.shape[2]}, "the weights");
  require(Recurrence, {directions(), gates, hidden}, "the recurrence weights");
  require(Bias, {directions(), 2 * gates}, "the bias");
  require(Lengths, {x.shape[1]}, "the sequence lengths");
  require(State, state, "the first state");
  require(Memory, state, "the first cell state");
  require(Peepholes, {directions(), 3 * hidden}, "the peepholes");
  Types results(state_count() + 1, {x.dtype, state});
  results.front().shape.insert(results.front().shape.begin(), x.shape[0]);
  return results;
}

ValueIds Recurrent::expand(Builder& builder, const ValueIds& inputs) const {
  const auto usual = [&](int /*direction*/, int position, Wire x) {
    return x.apply(position == 0 && kind != RecurrentKind::Plain ? UnaryKind::Sigmoid
                                                                 : UnaryKind::Tanh);
  };
  return ids_of(spell_out(wires_of(builder, inputs), usual));
}

double Recurrent::flops(const Types& inputs, const Types& /*outputs*/) const {
  return 2 * count_elements(std::span(inputs[Data].shape).first(2)) *
         (count_elements(inputs[Weights].shape) + count_elements(inputs[Recurrence].shape));
}

}  // namespace offramp::ir
