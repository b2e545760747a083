#include "toolkits/gpu/passes/recurrence.hpp"

#include <algorithm>

#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/lower.hpp"

// A team takes one sample in one direction through all its steps. The states live in their places
// in the result.

namespace offramp::gpu {
namespace {

using ir::BinaryKind;
using ir::RecurrentKind;
using ir::ReduceKind;
using ir::UnaryKind;

/// The tensors of one Recurrence.
struct Layer {
  ir::Recurrent op;
  View projected;
  /// [directions, gates * H, H]
  View weights;
  std::optional<View> reset_bias;
  std::optional<View> lengths;
  std::optional<View> peepholes;
  View result;
  /// [teams, gates * H]: the state times the weights.
  View sums;
  /// [teams, H]: what is multiplied in place of the state.
  View factor;

  std::int64_t steps() const { return projected.shape[0]; }
  std::int64_t samples() const { return projected.shape[1]; }
  std::int64_t hidden() const { return weights.shape[2]; }

  /// [directions, B, H]
  View state(int i) const {
    View view = result;
    view.location.offset += (steps() + i) * result.strides[0] * element_size(result.dtype);
    view.shape.erase(view.shape.begin());
    view.strides.erase(view.strides.begin());
    return view;
  }
};

/// Gate `i` of a view whose last axis holds several, or `count` gates from there on.
View gates_of(View view, int axis, std::int64_t hidden, int i, int count = 1) {
  view.location.offset += i * hidden * view.strides[axis] * element_size(view.dtype);
  view.shape[axis] = count * hidden;
  return view;
}

/// One phase of a step, whose `unit` runs over `units`.
class StepPhase {
 public:
  StepPhase(const Layer& layer, std::int64_t units, AxisRole role = AxisRole::Parallel)
      : layer_(&layer), units_(units), team_(kernel_.team()), unit_(kernel_.axis(units, role)) {
    const Index place = kernel_.unflatten(team_, {layer.op.directions(), layer.samples()});
    direction_ = place[0];
    sample_ = place[1];
    const Scalar forwards = kernel_.trip();
    const Scalar backwards = kernel_.size(layer.steps() - 1) - forwards;
    time_ = layer.op.direction == ir::Direction::Both
                ? kernel_.select(direction_ < kernel_.literal(1), forwards, backwards)
            : layer.op.runs_backwards(0) ? backwards
                                         : forwards;
  }

  /// Fills the sums of the gates from `first` on.
  Kernel multiply(int first, bool takes_factor) && {
    const std::int64_t hidden = layer_->hidden();
    const int count = static_cast<int>(units_ / hidden);
    const Scalar k = kernel_.axis(hidden, AxisRole::Row);
    // The weights come first, since the first access decides how the threads lie.
    const Scalar weight =
        kernel_.load(gates_of(layer_->weights, 1, hidden, first, count), {direction_, unit_, k});
    const Scalar x = takes_factor ? kernel_.load(layer_->factor, {team_, k})
                                  : kernel_.load(layer_->state(0), {direction_, sample_, k});
    kernel_.store(gates_of(layer_->sums, 1, hidden, first, count), {team_, unit_},
                  kernel_.reduce(ReduceKind::Sum, weight * x, {k}));
    return std::move(kernel_);
  }

  /// As `ir::rounded_to_bytes`.
  Kernel round_state() && {
    const Scalar x = state(0);
    const Scalar low =
        kernel_.binary(BinaryKind::Min, kernel_.reduce(ReduceKind::Min, x, {unit_}), number(0));
    const Scalar range =
        kernel_.binary(BinaryKind::Max, kernel_.reduce(ReduceKind::Max, x, {unit_}), number(0)) -
        low;
    const Scalar scale = kernel_.select(kernel_.binary(BinaryKind::Equal, range, number(0)),
                                        number(1), range / number(255));
    const Scalar most = kernel_.unary(UnaryKind::Round, low / scale) + number(255);
    const Scalar steps = kernel_.unary(UnaryKind::Round, x / scale);
    kernel_.store(layer_->factor, {team_, unit_},
                  kernel_.binary(BinaryKind::Min, steps, most) * scale);
    return std::move(kernel_);
  }

  Kernel reset_state() && {
    kernel_.store(layer_->factor, {team_, unit_}, activate(UnaryKind::Sigmoid, gate(1)) * state(0));
    return std::move(kernel_);
  }

  Kernel advance() && {
    std::vector<Scalar> old = {state(0)};
    std::vector<Scalar> next;
    if (layer_->op.kind == RecurrentKind::Lstm) {
      next = lstm_states(old.emplace_back(state(1)));
    } else if (layer_->op.kind == RecurrentKind::Plain) {
      next = {activate(UnaryKind::Tanh, gate(0))};
    } else {
      next = {gru_state(old[0])};
    }
    Scalar is_running;
    if (layer_->lengths) {
      is_running = kernel_.cast(time_, DType::Int64) < kernel_.load(*layer_->lengths, {sample_});
    }
    View outputs = layer_->result;
    outputs.shape[0] = layer_->steps();
    kernel_.store(outputs, {time_, direction_, sample_, unit_},
                  kernel_.select(is_running, next[0], number(0)));
    for (int i = 0; i < std::ssize(next); ++i) {
      kernel_.store(layer_->state(i), {direction_, sample_, unit_}, next[i], is_running);
    }
    return std::move(kernel_);
  }

 private:
  Scalar number(double value) { return kernel_.constant(value, DType::Float32); }
  Scalar state(int i) { return kernel_.load(layer_->state(i), {direction_, sample_, unit_}); }
  Scalar sum(int i) {
    return kernel_.load(gates_of(layer_->sums, 1, layer_->hidden(), i), {team_, unit_});
  }
  Scalar input(int i) {
    return kernel_.load(gates_of(layer_->projected, 3, layer_->hidden(), i),
                        {time_, sample_, direction_, unit_});
  }
  Scalar gate(int i) {
    const Scalar own = input(i);
    return own + sum(i);
  }

  Scalar activate(UnaryKind kind, Scalar x) {
    if (const double clip = layer_->op.clip; clip != HUGE_VAL) {
      x = kernel_.binary(BinaryKind::Max, x, number(-clip));
      x = kernel_.binary(BinaryKind::Min, x, number(clip));
    }
    return kernel_.unary(kind, x);
  }

  Scalar gru_state(Scalar old) {
    Scalar memory = sum(2);
    if (layer_->reset_bias) {
      memory = memory + kernel_.load(*layer_->reset_bias, {direction_, unit_});
    }
    if (layer_->op.kind == RecurrentKind::GruResetAfter) {
      memory = memory * activate(UnaryKind::Sigmoid, gate(1));
    }
    const Scalar candidate = activate(UnaryKind::Tanh, input(2) + memory);
    const Scalar update = activate(UnaryKind::Sigmoid, gate(0));
    return candidate + (update * (old - candidate));
  }

  std::vector<Scalar> lstm_states(Scalar old) {
    const auto open = [&](int i, Scalar seen) {
      Scalar x = gate(i);
      if (layer_->peepholes) {
        x = x + (seen * kernel_.load(gates_of(*layer_->peepholes, 1, layer_->hidden(), i),
                                     {direction_, unit_}));
      }
      return activate(UnaryKind::Sigmoid, x);
    };
    const Scalar admit = open(0, old);
    const Scalar keep = layer_->op.couples_gates ? number(1) - admit : open(2, old);
    const Scalar candidate = activate(UnaryKind::Tanh, gate(3));
    const Scalar memory = (keep * old) + (admit * candidate);
    const Scalar shown = open(1, memory);
    return {shown * kernel_.unary(UnaryKind::Tanh, memory), memory};
  }

  const Layer* layer_;
  std::int64_t units_;
  Kernel kernel_;
  Scalar team_;
  Scalar unit_;
  Scalar direction_;
  Scalar sample_;
  Scalar time_;
};

std::vector<Kernel> phases_of(const Layer& layer) {
  const std::int64_t hidden = layer.hidden();
  const bool rounds = layer.op.rounds_state && layer.op.kind == RecurrentKind::Lstm;
  std::vector<Kernel> phases;
  if (rounds) {
    phases.push_back(StepPhase(layer, hidden, AxisRole::Row).round_state());
  }
  if (layer.op.kind == RecurrentKind::GruResetBefore) {
    phases.push_back(StepPhase(layer, 2 * hidden).multiply(0, false));
    phases.push_back(StepPhase(layer, hidden).reset_state());
    phases.push_back(StepPhase(layer, hidden).multiply(2, true));
  } else {
    phases.push_back(StepPhase(layer, layer.op.gate_count() * hidden).multiply(0, rounds));
  }
  phases.push_back(StepPhase(layer, hidden).advance());
  return phases;
}

}  // namespace

void lower_recurrence(Site& site) {
  const auto& op = site.op<Recurrence>();
  const std::array first_states = {site.optional_input(Recurrence::State),
                                   site.optional_input(Recurrence::Memory)};
  const Shape shape = site.output_shape();
  const std::int64_t teams = shape[1] * shape[2];
  const std::int64_t gates = op.layer.gate_count() * shape[3];
  const Layer layer{op.layer,
                    site.input(Recurrence::Projected),
                    site.input(Recurrence::Weights, {0, 2, 1}, op.factor_type),
                    site.optional_input(Recurrence::ResetBias),
                    site.optional_input(Recurrence::Lengths),
                    site.optional_input(Recurrence::Peepholes),
                    site.result(row_major(4), device::LayoutPlanner::Gaps::Forbidden).view,
                    site.temporary(DType::Float32, {teams, gates}, row_major(2)),
                    site.temporary(DType::Float32, {teams, shape[3]}, row_major(2))};

  Kernel start;
  const Index index = start.parallel_axes(layer.state(0).shape, row_major(3));
  for (int i = 0; i < op.layer.state_count(); ++i) {
    start.store(
        layer.state(i), index,
        first_states[i] ? start.load(*first_states[i], index) : start.constant(0, DType::Float32));
  }
  site.target().launch("first states", std::move(start));

  // A launch ends after milliseconds, long before a watchdog would end it.
  constexpr std::int64_t products_per_launch = 1 << 25;
  constexpr std::int64_t least_products = 1 << 14;
  const std::int64_t trips =
      std::max<std::int64_t>(products_per_launch / std::max(gates * shape[3], least_products), 1);
  launch_trips(site, "recurrence", phases_of(layer), teams, layer.steps(), trips);
}

}  // namespace offramp::gpu
