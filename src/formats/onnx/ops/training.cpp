// Losses, and the steps of optimisers.

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::onnx {
namespace {

constexpr Name training_domain = "ai.onnx.preview.training";

Wire sum_of_all(Wire x) {
  return sum(x.flatten(), {0}).item();
}

Wire negative_log_likelihood(Node& node, Wire log_chances) {
  Wire targets = node.input(1);
  Wire counted = node.wire(node.scalar(1, DType::Bool)).broadcast(targets.shape());
  if (node.has("ignore_index")) {
    counted = equal(targets, targets.scalar_of(node.integer("ignore_index"))).apply(UnaryKind::Not);
    targets = where(counted, targets, targets.scalar(0));
  }
  const Wire zero = log_chances.scalar(0);
  const Wire weights =
      where(counted, node.has_input(2) ? node.input(2).gather(0, targets) : zero.scalar(1), zero);
  const Wire picked = log_chances.apply(ir::GatherElements{1}, {targets.unsqueeze(1)}).squeeze(1);
  const Wire losses = where(counted, (picked * weights).apply(UnaryKind::Neg), zero);
  enum class Reduction : std::uint8_t { Mean, Sum, None };
  using enum Reduction;
  switch (node.choice<Reduction>("reduction", {{"mean", Mean}, {"sum", Sum}, {"none", None}})) {
    case Mean: return sum_of_all(losses) / sum_of_all(weights);
    case Sum: return sum_of_all(losses);
    case None: break;
  }
  return losses;
}

Outputs negative_log_likelihood_loss(Node& node) {
  return negative_log_likelihood(node, node.input(0));
}

Outputs softmax_cross_entropy_loss(Node& node) {
  const Wire log_chances = node.input(0).apply(ir::Softmax{1, true});
  return {negative_log_likelihood(node, log_chances), log_chances};
}

/// What an optimiser knows of one tensor.
struct Variable {
  Wire rate;
  Wire step_number;
  Wire value;
  /// With the weight decay added.
  Wire gradient;
  Wires state;
};

/// Inputs and outputs list all values first, then all gradients, then each kind of state.
Outputs optimize(Node& node, int state_count, Wires (*update)(const Node&, const Variable&)) {
  const int count = node.output_count() / (1 + state_count);
  require_count(node.input_count(), 2 + (count * (2 + state_count)), "inputs");
  Wires outputs(count * (1 + state_count));
  for (int i = 0; i < count; ++i) {
    const auto part = [&](int kind) { return node.input(2 + (kind * count) + i); };
    const Wire value = part(0);
    Variable variable{node.input(0).cast(value.dtype()),
                      node.input(1).cast(value.dtype()),
                      value,
                      part(1) + (value * node.real("norm_coefficient", 0)),
                      {}};
    for (int kind = 0; kind < state_count; ++kind) {
      variable.state.push_back(part(2 + kind));
    }
    const Wires updated = update(node, variable);
    for (int kind = 0; kind <= state_count; ++kind) {
      outputs[(kind * count) + i] = updated[kind];
    }
  }
  return outputs;
}

Wires adagrad_update(const Node& node, const Variable& v) {
  const Wire rate = v.rate / ((v.step_number * node.real("decay_factor", 0)) + 1);
  const Wire squares = v.state[0] + (v.gradient * v.gradient);
  const Wire spread = squares.apply(UnaryKind::Sqrt) + node.real("epsilon", 1e-6F);
  return {v.value - (rate * v.gradient / spread), squares};
}

Wires adam_update(const Node& node, const Variable& v) {
  const double alpha = node.real("alpha", 0.9F);
  const double beta = node.real("beta", 0.999F);
  const Wire mean = (v.state[0] * alpha) + (v.gradient * (1 - alpha));
  const Wire squares = (v.state[1] * beta) + (v.gradient * v.gradient * (1 - beta));
  const auto warmth = [&](double decay) {
    return v.rate.scalar(1) - v.rate.scalar(decay).apply(BinaryKind::Pow, v.step_number);
  };
  const Wire rate = where(v.rate.scalar(0) < v.step_number,
                          v.rate * warmth(beta).apply(UnaryKind::Sqrt) / warmth(alpha), v.rate);
  const Wire spread = squares.apply(UnaryKind::Sqrt) + node.real("epsilon", 1e-6F);
  return {(v.value - (rate * mean / spread)) * (1 - node.real("norm_coefficient_post", 0)), mean,
          squares};
}

Wires momentum_update(const Node& node, const Variable& v) {
  const double alpha = node.real("alpha");
  const Wire beta =
      where(v.rate.scalar(0) < v.step_number, v.rate.scalar(node.real("beta")), v.rate.scalar(1));
  const Wire velocity = (v.state[0] * alpha) + (beta * v.gradient);
  const bool nesterov = node.choice<bool>("mode", {{"standard", false}, {"nesterov", true}});
  return {v.value - (v.rate * (nesterov ? v.gradient + (velocity * alpha) : velocity)), velocity};
}

template <int state_count, auto update>
Outputs optimizer(Node& node) {
  return optimize(node, state_count, update);
}

constexpr OpEntry training_table[] = {
    {"NegativeLogLikelihoodLoss", in_float32<negative_log_likelihood_loss>},
    {"SoftmaxCrossEntropyLoss", in_float32<softmax_cross_entropy_loss>},
    {"Adagrad", optimizer<1, adagrad_update>, training_domain},
    {"Adam", optimizer<2, adam_update>, training_domain},
    {"Momentum", optimizer<1, momentum_update>, training_domain},
};

}  // namespace

const OpTable training_ops = training_table;

}  // namespace offramp::onnx
