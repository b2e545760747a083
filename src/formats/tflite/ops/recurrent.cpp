// Recurrent layers. Each overwrites the variable tensors that hold its state.

#include "ir/ops/recurrent.hpp"

#include <algorithm>
#include <array>

#include "formats/tflite/ops/table.hpp"
#include "formats/tflite/scope.hpp"
#include "ir/loop_builder.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/norm.hpp"

namespace offramp::tflite {
namespace {

constexpr std::int64_t tanh_activation = 4;

/// An optional input may also be a tensor without elements.
Wire optional_weights(Node& node, int i, Wire like) {
  const bool is_given =
      i != absent && node.has_input(i) && !contains(node.input_tensor(i).shape, 0);
  return is_given ? node.weights(i, like) : Wire();
}

bool starts_at_zero(const Node& node, int i) {
  return node.input_tensor(i).is_variable && !node.scope().is_bound(node.definition().inputs[i]);
}

/// The state in input `i`, as [batch, width]. A fresh one fits any batch.
Wire state_of(Node& node, int i, Wire like, const Dims& shape) {
  return starts_at_zero(node, i) ? like.scalar(0).broadcast(shape)
                                 : node.input(i).cast(like.dtype()).reshape(shape);
}

void overwrite_state(Node& node, int i, Wire state) {
  const TensorDef& tensor = node.input_tensor(i);
  if (&node.graph() != node.scope().session().main_graph) {
    fail<UnsupportedError>(
        "a recurrent op that keeps its state inside a branch or a loop is not supported");
  }
  if (tensor.is_variable) {
    const Wire stored =
        tensor.quantization ? quantized_as(tensor, state, 0) : state.cast(tensor.dtype);
    node.scope().bind(node.definition().inputs[i], stored.id());
  }
}

/// Gives the next states, of which the first is the output, from one time's input and the last
/// ones.
using Step = std::function<Wires(Wire input, const Wires& states, const Wires& weights)>;

/// Returns the last states, and then the outputs for `inputs` [time, batch, ...] in the order of
/// time.
Wires scan(Wire inputs, const Wires& states, const Wires& weights, bool is_backwards,
           const Step& step) {
  const Dim length = inputs.size(0);
  if (length == 1) {
    const Wires next = step(inputs.squeeze(0), states, weights);
    return joined(next, {next[0].unsqueeze(0)});
  }
  const auto body = [&](const ir::Iteration& now) {
    const Wire time = is_backwards ? now.number.scalar_of(length - 1) - now.number : now.number;
    Wires next = step(now.captured.back().gather(0, time), now.carried, now.captured);
    for (std::size_t i = 0; i < next.size(); ++i) {
      next[i] = next[i].reshape(now.carried[i].shape());
    }
    return joined(joined({now.condition}, next), {next[0]});
  };
  ir::Builder& builder = inputs.builder();
  Wires results = add_loop(
      builder, {{builder, builder.dim_value(length)}, {}, states, joined(weights, {inputs}), body});
  results.back() = is_backwards ? results.back().reverse(0) : results.back();
  return results;
}

/// What one direction of a layer reads, as [time, batch, width].
struct Sequences {
  Wire main;
  /// The second input of a bidirectional layer, if it has weights for that.
  Wire auxiliary = {};
  bool is_backwards = false;

  /// The weights are [outputs, width].
  Wire times(Wire weights, Wire auxiliary_weights) const {
    const Wire product = matmul(main, weights.of_rank(2).transposed());
    return auxiliary ? product + matmul(auxiliary, auxiliary_weights.of_rank(2).transposed())
                     : product;
  }
};

/// Where one direction's inputs start among those of an LSTM op. Gates come in the order of `Gate`.
struct LstmInputs {
  int weights;
  int state;
  int norms = absent;
  int auxiliary_weights = absent;
};

enum Gate : std::uint8_t { Admit, Keep, Candidate, Emit, GateCount };

/// The positions in a list of one direction's weights. Any but `Recurrence` may be absent.
enum LstmWeight : std::uint8_t {
  Recurrence,
  Projection,
  ProjectionBias,
  Peepholes,
  Norms = Peepholes + int{GateCount},
  NormBiases = Norms + int{GateCount},
  LstmWeightCount = NormBiases + int{GateCount},
};

Wire clipped(Wire x, double limit) {
  return limit > 0 ? x.apply(ir::Activation{ir::ActivationKind::Clip, -limit, limit}) : x;
}

/// The sums are those of the gates from `first` on. Without `Admit`, a cell admits what it forgets.
Wires lstm_step(const Node& node, Gate first, Wire input, const Wires& states,
                const Wires& weights) {
  constexpr double norm_epsilon = 1e-8;
  const Wire recurrence = weights[Recurrence];
  const Dim cells = states[1].size(1);
  // Recurrent weights may be the diagonals alone.
  const Wire sums = input + (recurrence.rank() == 1
                                 ? formats::tile(states[0], {1, GateCount - first}) * recurrence
                                 : matmul(states[0], recurrence.transposed()));
  const auto sum_of = [&](int gate, Wire memory) {
    Wire own = sums.narrow(1, cells * (gate - first), cells);
    own = weights[Peepholes + gate] ? own + (weights[Peepholes + gate] * memory) : own;
    return weights[Norms + gate] ? own.apply(ir::Norm{1, norm_epsilon},
                                             {weights[Norms + gate], weights[NormBiases + gate]})
                                 : own;
  };
  const auto open = [&](int gate, Wire memory) {
    return sum_of(gate, memory).apply(UnaryKind::Sigmoid);
  };
  const Wire keep = open(Keep, states[1]);
  const Wire admit = first == Admit ? open(Admit, states[1]) : keep.scalar(1) - keep;
  const Wire memory = clipped((keep * states[1]) + (admit * node.activated(sum_of(Candidate, {}))),
                              node.real("cell_clip"));
  const Wire output = open(Emit, memory) * node.activated(memory);
  if (!weights[Projection]) {
    return {output, memory};
  }
  return {clipped(plus_optional(matmul(output, weights[Projection].transposed()),
                                weights[ProjectionBias]),
                  node.real("proj_clip")),
          memory};
}

class LstmDirection {
 public:
  LstmDirection(Node& node, const Sequences& sequences, const LstmInputs& at)
      : node_(&node),
        sequences_(sequences),
        at_(at),
        weights_(LstmWeightCount),
        first_(optional(at.weights) ? Admit : Keep) {
    weights_[Projection] = optional(at.weights + projection);
    weights_[ProjectionBias] = optional(at.weights + projection + 1);
    for (int gate = first_; gate < GateCount; ++gate) {
      if (gate != Candidate) {
        weights_[Peepholes + gate] =
            optional(at.weights + peepholes + std::min<int>(gate, Candidate));
      }
      weights_[Norms + gate] = optional(at.norms == absent ? absent : at.norms + gate);
      weights_[NormBiases + gate] =
          weights_[Norms + gate] ? optional(at.weights + biases + gate) : Wire();
    }
  }

  /// Gives the outputs as [time, batch, width].
  Wire run() {
    const Wire x = sequences_.main;
    const Dim cells = node_->stored(at_.weights + Keep).of_rank(2).size(0);
    const Dim width = weights_[Projection] ? weights_[Projection].of_rank(2).size(0) : cells;
    const bool fits_core_op = is_plain_cell() && !may_reach_clip();
    const Wires states = {state_of(*node_, at_.state, x, {x.size(1), width}),
                          state_of(*node_, at_.state + 1, x, {x.size(1), cells})};
    const Wires results = fits_core_op ? run_core_op(states) : run_loop(states);
    overwrite_state(*node_, at_.state, results[0]);
    overwrite_state(*node_, at_.state + 1, results[1]);
    return results[2];
  }

 private:
  // After the weights for the input.
  static constexpr int recurrence = 4, peepholes = 8, biases = 11, projection = 15;

  Wire optional(int i) const { return optional_weights(*node_, i, sequences_.main); }

  Wire stacked(int start, const std::vector<int>& gates) const {
    return concat(
        transformed<Wires>(gates,
                           [&](int gate) { return node_->weights(start + gate, sequences_.main); }),
        0);
  }

  bool is_plain_cell() const {
    return first_ == Admit && !sequences_.auxiliary &&
           node_->integer("fused_activation_function") == tanh_activation &&
           node_->stored(at_.weights + recurrence).rank() == 2 &&
           std::ranges::none_of(weights_, [](Wire weight) { return static_cast<bool>(weight); });
  }

  /// Under tanh, a cell moves by at most 1 in a step.
  bool may_reach_clip() const {
    const double limit = node_->real("cell_clip");
    const auto steps = static_cast<double>(sequences_.main.size(0).upper_bound());
    return limit > 0 && (!starts_at_zero(*node_, at_.state + 1) || steps > limit);
  }

  Wires run_core_op(const Wires& states) const {
    const std::vector<int> gates = {Admit, Emit, Keep, Candidate};
    const Wire bias = stacked(at_.weights + biases, gates);
    const ir::Recurrent op{ir::RecurrentKind::Lstm, sequences_.is_backwards
                                                        ? ir::Direction::Reverse
                                                        : ir::Direction::Forward};
    const Wires results = sequences_.main.apply_multi(
        op, {stacked(at_.weights, gates).unsqueeze(0),
             stacked(at_.weights + recurrence, gates).unsqueeze(0),
             concat({bias, bias.scalar(0).broadcast(bias.shape())}, 0).unsqueeze(0), Wire(),
             states[0].unsqueeze(0), states[1].unsqueeze(0)});
    return {results[1].squeeze(0), results[2].squeeze(0), results[0].squeeze(1)};
  }

  Wires run_loop(const Wires& states) {
    std::vector<int> gates = {Admit, Keep, Candidate, Emit};
    gates.erase(gates.begin(), gates.begin() + first_);
    weights_[Recurrence] = stacked(at_.weights + recurrence, gates);
    Wire sums =
        sequences_.times(stacked(at_.weights, gates),
                         sequences_.auxiliary ? stacked(at_.auxiliary_weights, gates) : Wire());
    sums = weights_[Norms + int{Keep}] ? sums : sums + stacked(at_.weights + biases, gates);
    return scan(sums, states, weights_, sequences_.is_backwards,
                [&](Wire input, const Wires& last, const Wires& weights) {
                  return lstm_step(*node_, first_, input, last, weights);
                });
  }

  Node* node_;
  Sequences sequences_;
  LstmInputs at_;
  Wires weights_;
  Gate first_;
};

Wire run_lstm(Node& node, const Sequences& sequences, const LstmInputs& at) {
  return LstmDirection(node, sequences, at).run();
}

/// From `first` on, the inputs are the weights, the recurrent weights, the bias and the state.
Wire run_rnn(Node& node, const Sequences& sequences, int first, int auxiliary_weights = absent) {
  const Wire x = sequences.main;
  const Wire sums =
      sequences.times(node.weights(first, x), optional_weights(node, auxiliary_weights, x)) +
      node.weights(first + 2, x);
  const Wires results =
      scan(sums, {state_of(node, first + 3, x, sums.sizes_from(1))}, {node.weights(first + 1, x)},
           sequences.is_backwards, [&](Wire input, const Wires& states, const Wires& weights) {
             return Wires{node.activated(input + matmul(states[0], weights[0].transposed()))};
           });
  overwrite_state(node, first + 3, results[0]);
  return results[1];
}

/// From the op's own order of time and batch to time first, or back.
Wire time_first(const Node& node, Wire x) {
  return node.flag("time_major") ? x.of_rank(3) : x.of_rank(3).transpose({1, 0, 2});
}

/// A second input without weights of its own is what the backward direction reads.
std::array<Sequences, 2> both_directions(Node& node, int auxiliary, int auxiliary_weights) {
  const Wire x = time_first(node, node.input(0));
  const Wire second = optional_weights(node, auxiliary, x);
  if (!second || !optional_weights(node, auxiliary_weights, x)) {
    return {Sequences{x}, {second ? time_first(node, second) : x, {}, true}};
  }
  return {Sequences{x, time_first(node, second)}, {x, time_first(node, second), true}};
}

Outputs both_results(const Node& node, Wire forward, Wire backward) {
  const Wires results = {time_first(node, forward), time_first(node, backward)};
  return node.flag("merge_outputs") ? Wires{concat(results, 2)} : results;
}

constexpr LstmInputs one_direction{1, 18, 20};

Outputs sequence_lstm(Node& node) {
  return time_first(node, run_lstm(node, {time_first(node, node.input(0))}, one_direction));
}

Outputs bidirectional_lstm(Node& node) {
  const auto [forward, backward] = both_directions(node, 39, 40 + Keep);
  const Wire first = run_lstm(node, forward, {1, 35, absent, 40});
  return both_results(node, first, run_lstm(node, backward, {18, 37, absent, 44}));
}

/// One step whose states are ordinary tensors. It also gives what it has multiplied, and the sums.
Outputs basic_lstm(Node& node) {
  const Wire both = concat({node.input(0), node.input(1)}, -1);
  const Wire sums = matmul(both, node.weights(2, both, {1, 0})) + node.weights(3, both);
  const Wires gates =
      formats::split(sums, sums.axis(-1), Dims(GateCount, floor_div(sums.size(-1), 4)));
  const auto open = [&](int i) { return gates[i].apply(UnaryKind::Sigmoid); };
  const Wire memory = (open(0) * gates[1].apply(UnaryKind::Tanh)) + (open(2) * node.input(4));
  return {open(3) * memory.apply(UnaryKind::Tanh), memory, both, sums};
}

Outputs single_lstm(Node& node) {
  if (node.flag("kernel_type")) {
    return basic_lstm(node);
  }
  return run_lstm(node, {node.input(0).of_rank(2).unsqueeze(0)}, one_direction).squeeze(0);
}

Outputs single_rnn(Node& node) {
  return run_rnn(node, {node.input(0).of_rank(2).unsqueeze(0)}, 1).squeeze(0);
}

Outputs sequence_rnn(Node& node) {
  return time_first(node, run_rnn(node, {time_first(node, node.input(0))}, 1));
}

Outputs bidirectional_rnn(Node& node) {
  const auto [forward, backward] = both_directions(node, 9, 10);
  const Wire first = run_rnn(node, forward, 1, 10);
  return both_results(node, first, run_rnn(node, backward, 5, 11));
}

/// Each filter weighs its own last few responses, and each unit sums `rank` filters.
Outputs svdf(Node& node) {
  const Wire x = node.input(0).of_rank(2);
  const Wire over_time = node.weights(2, x).of_rank(2);
  const Dims& shape = over_time.shape();
  const Wire past = state_of(node, 4, x, {x.size(0), shape[0] * shape[1]})
                        .reshape({x.size(0), shape[0], shape[1]});
  const Wire responses = matmul(x, node.weights(1, x, {1, 0})).unsqueeze(2);
  const Wire memory = concat({past.narrow(2, 1, shape[1] - 1), responses}, 2);
  overwrite_state(node, 4, memory.reshape({x.size(0), shape[0] * shape[1]}));
  const Dim units = floor_div(shape[0], node.integer("rank"));
  const Wire terms =
      (memory * over_time).reshape({x.size(0), units, node.integer("rank") * shape[1]});
  const Wire sums = plus_optional(sum(terms, {2}).squeeze(2), optional_weights(node, 3, x));
  // The integer kernel applies no activation but the bounds of its result.
  return node.input_tensor(0).quantization ? sums : node.activated(sums);
}

constexpr OpEntry recurrent_table[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm},
    {"BIDIRECTIONAL_SEQUENCE_RNN", bidirectional_rnn},
    {"LSTM", single_lstm},
    {"RNN", single_rnn},
    {"SVDF", svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_lstm},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", sequence_rnn},
};

}  // namespace

const OpTable recurrent_ops = recurrent_table;

}  // namespace offramp::tflite
