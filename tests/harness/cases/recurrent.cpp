#include "ir/ops/recurrent.hpp"

#include "harness/cases.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

enum class Extras : std::uint8_t { None, AllButPeepholes, All };

/// With extras the weights are constants, and without them they are inputs.
void add_layer(TestGraph& g, const Recurrent& layer, const Dim& steps, const Dim& samples,
               std::int64_t hidden, Extras extras) {
  const std::int64_t directions = layer.directions();
  const std::int64_t gates = layer.gate_count() * hidden;
  const auto weights = [&](std::int64_t depth) {
    const double bound = 1 / std::sqrt(depth);
    return extras != Extras::None
               ? g.weight({directions, gates, depth}, DType::Float32, {-bound, bound})
               : g.input({directions, gates, depth}, DType::Float32, {-bound, bound});
  };
  ValueIds inputs = {g.input({steps, samples, 7}), weights(7), weights(hidden)};
  if (extras != Extras::None) {
    inputs.push_back(g.weight({directions, 2 * gates}));
    inputs.push_back(g.input({samples}, DType::Int64, {0, 7}));
    for (int i = 0; i < layer.state_count(); ++i) {
      inputs.push_back(g.input({directions, samples, hidden}));
    }
    if (layer.kind == RecurrentKind::Lstm && extras == Extras::All) {
      inputs.push_back(g.weight({directions, 3 * hidden}));
    }
  }
  for (const ValueId output : g.builder().add_multi(layer, inputs)) {
    g.output(output);
  }
}

void bidirectional_lstm(TestGraph& g) {
  add_layer(g, {RecurrentKind::Lstm, Direction::Both}, g.symbol("steps", {6, 0, 1}),
            g.symbol("samples", {3, 3, 1}), 40, Extras::All);
}

void clipped_and_coupled_lstm(TestGraph& g) {
  add_layer(g, {RecurrentKind::Lstm, Direction::Reverse, 0.4, true}, 5, 2, 9, Extras::None);
}

void lstm_with_rounded_state(TestGraph& g) {
  add_layer(g, {.kind = RecurrentKind::Lstm, .rounds_state = true}, 3, 2, 6, Extras::All);
}

void gru(TestGraph& g) {
  add_layer(g, {RecurrentKind::GruResetAfter, Direction::Both}, 5, 2, 19, Extras::All);
  add_layer(g, {RecurrentKind::GruResetBefore}, 5, 2, 12, Extras::All);
}

/// The layers that CUDA keeps in registers: in one block, and in clusters up to the largest.
void plain_lstm(TestGraph& g) {
  add_layer(g, {RecurrentKind::Lstm, Direction::Both}, g.symbol("steps", {5, 0}), 9, 70,
            Extras::None);
  add_layer(g, {RecurrentKind::Lstm, Direction::Reverse}, 3, 1, 500, Extras::None);
  add_layer(g, {RecurrentKind::Lstm}, 6, 3, 20, Extras::AllButPeepholes);
}

/// More steps than one launch takes.
void long_rnn(TestGraph& g) {
  add_layer(g, {RecurrentKind::Plain, Direction::Reverse}, 2100, 1, 3, Extras::None);
}

/// More units than a team has threads.
void wide_rnn(TestGraph& g) {
  add_layer(g, {RecurrentKind::Plain}, 2, 2, 531, Extras::All);
}

}  // namespace

Cases recurrent_cases() {
  return {{"bidirectional_lstm", bidirectional_lstm},
          {"clipped_and_coupled_lstm", clipped_and_coupled_lstm},
          {"lstm_with_rounded_state", lstm_with_rounded_state},
          {"gru", gru},
          {"plain_lstm", plain_lstm},
          {"long_rnn", long_rnn},
          {"wide_rnn", wide_rnn}};
}

}  // namespace offramp::testing
