#include "ir/ops/recurrent.hpp"

#include <cmath>

#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

using Layer = ir::Recurrent;

/// Multiplications in one step of time below which threads lose more by meeting than they gain.
constexpr Index least_shared_work = 1 << 16;

/// Row-major weights [directions, parts * columns, depth], as a matrix for each part.
Arranger matrices_for(const Kernels& kernels, Index parts, bool may_narrow) {
  const auto arrange = [&kernels, parts](const Shape& shape, const Strides& /*strides*/) {
    const Index columns = shape[1] / parts;
    return Arrangement{PanelLayout::of(kernels, shape[0] * parts, 1, shape[2], columns),
                       {.depth = 1, .column = shape[2]},
                       all_offsets({shape[0] * parts}, {columns * shape[2]})};
  };
  return {arrange, true, may_narrow};
}

/// A part of a step of time: the products of some gates, and what follows them.
struct Phase {
  Index first_gate;
  Index end_gate;
  CellKind cell;
};

std::vector<Phase> phases_of(ir::RecurrentKind kind) {
  switch (kind) {
    case ir::RecurrentKind::Plain: return {{0, 1, CellKind::Plain}};
    case ir::RecurrentKind::Lstm: return {{0, 4, CellKind::Lstm}};
    case ir::RecurrentKind::GruResetAfter: return {{0, 3, CellKind::GruResetAfter}};
    default: return {{0, 2, CellKind::Reset}, {2, 3, CellKind::GruResetBefore}};
  }
}

/// As `ir::rounded_to_bytes`.
void round_to_bytes(std::span<const float> from, float* to) {
  const auto [least, most] = std::ranges::minmax(from);
  const float low = std::min(least, 0.0F);
  const float range = std::max(most, 0.0F) - low;
  const float scale = range == 0 ? 1 : range / 255;
  const float top = std::rint(low / scale) + 255;
  std::ranges::transform(from, to,
                         [&](float x) { return std::min(std::rint(x / scale), top) * scale; });
}

/// Multiplies the inputs of all times at once, and then steps through time. Directions and samples
/// go to threads that never meet. A large layer's units are shared out too, so that each thread's
/// weights stay in its cache, and then they meet after every step.
class RecurrentStep {
 public:
  RecurrentStep(Planner& planner, const ir::Node& node, const Layer& layer, const Panels& weights,
                const Panels& recurrence)
      : layer_(layer),
        phases_(phases_of(layer.kind)),
        weights_(weights),
        recurrence_(recurrence),
        times_(planner.shape(node.output())[0]),
        batch_(planner.shape(node.output())[2]),
        units_(recurrence.layout.columns),
        gates_(weights.layout.columns),
        state_size_(layer.directions() * batch_ * units_),
        in_(planner.matrix_input(node.inputs[Layer::Data], {0, 1, 2})),
        bias_(planner.dense_input(node.input(Layer::Bias))),
        lengths_(planner.dense_input(node.input(Layer::Lengths))) {
    for (int i = 0; i < layer.state_count(); ++i) {
      first_states_[i] = planner.dense_input(node.input(Layer::State + i));
    }
    for (int i = 0; i <= layer.state_count(); ++i) {
      outputs_[i] = planner.layout().output(node.outputs[i], row_major(i == 0 ? 4 : 3)).location;
    }
    from_input_ =
        planner.scratch_floats(checked_multiply(times_, state_size_ * layer.gate_count()));
    from_state_ = planner.scratch_floats(state_size_ * layer.gate_count());
    states_ = planner.scratch_floats(3 * state_size_);
    rounded_ = planner.workspace(layer.rounds_state ? batch_ * units_ * Index{sizeof(float)} : 0);
    const Index threads = std::max<Index>(planner.target().threads / layer.directions(), 1);
    unit_parts_ = std::clamp<Index>(std::min(threads, batch_ * gates_ * units_ / least_shared_work),
                                    1, recurrence.layout.panels());
    row_parts_ =
        std::clamp<Index>(batch_ / planner.target().kernels->tile_rows, 1, threads / unit_parts_);
  }

  void operator()(const Frame& frame) const {
    start_states(frame);
    project_inputs(frame);
    const Index tasks = layer_.directions() * row_parts_ * unit_parts_;
    const auto for_each_phase = [&](const auto& visit) {
      for (Index step = 0; step < times_; ++step) {
        for (const Phase& phase : phases_) {
          visit(step, phase);
        }
      }
    };
    if (unit_parts_ == 1) {
      frame.team().run(tasks, [&](Index task, int thread) {
        for_each_phase(
            [&](Index step, const Phase& phase) { advance(frame, task, step, phase, thread); });
      });
    } else {
      for_each_phase([&](Index step, const Phase& phase) {
        frame.team().run(
            tasks, [&](Index task, int thread) { advance(frame, task, step, phase, thread); });
      });
    }
    for (int i = 0; i < layer_.state_count(); ++i) {
      std::copy_n(i == 0 ? state(frame, times_) : memory(frame), state_size_,
                  frame.at(outputs_[i + 1]));
    }
  }

 private:
  /// What a step starts from. Like the memory, it is [direction][sample][unit].
  float* state(const Frame& frame, Index step) const {
    return frame.at(states_) + step % 2 * state_size_;
  }
  /// An LSTM's second state, or a GRU's state behind its reset gate.
  float* memory(const Frame& frame) const { return frame.at(states_) + 2 * state_size_; }

  /// `side` is 0 for the input's bias and 1 for the state's.
  Finish bias_at(const Frame& frame, Index direction, Index side, Index column) const {
    return Finish{frame.at(bias_)}.moved(0, (2 * direction + side) * gates_ + column);
  }

  void start_states(const Frame& frame) const {
    for (const int i : {0, 1}) {
      float* to = i == 0 ? state(frame, 0) : memory(frame);
      if (const float* given = frame.at(first_states_[i])) {
        std::copy_n(given, state_size_, to);
      } else {
        std::fill_n(to, state_size_, 0.0F);
      }
    }
  }

  /// Writes [direction][time][sample][gate][unit].
  void project_inputs(const Frame& frame) const {
    const PanelLayout& layout = weights_.layout;
    const Index rows = times_ * batch_;
    if (rows == 0) {
      return;
    }
    const GemmGrid grid(frame.target(), layout, layout.matrices, rows, layout.depth);
    grid.for_each(frame.team(), [&](const GemmGrid::Task& task, int /*thread*/) {
      multiply(frame.target(), layout,
               {{.data = frame.at(in_.location) + task.row * in_.stride, .stride = in_.stride},
                task.rows,
                weights_.matrix(frame, task.product),
                task.first_panel,
                task.end_panel,
                frame.at(from_input_) + (task.product * rows + task.row) * gates_ + task.column,
                bias_at(frame, task.product, 0, task.column),
                gates_});
    });
  }

  void advance(const Frame& frame, Index task, Index step, const Phase& phase, int thread) const {
    const PanelLayout& layout = recurrence_.layout;
    const auto [band, unit_part] = divide(task, unit_parts_);
    const auto [direction, row_part] = divide(band, row_parts_);
    const Index first = start_of_part(batch_, row_parts_, row_part);
    const Index end = start_of_part(batch_, row_parts_, row_part + 1);
    const Index first_panel = start_of_part(layout.panels(), unit_parts_, unit_part);
    const Index end_panel = start_of_part(layout.panels(), unit_parts_, unit_part + 1);
    const Index unit = first_panel * layout.panel_width;
    const Index size = std::min(units_, end_panel * layout.panel_width) - unit;
    const Index time = layer_.runs_backwards(direction) ? times_ - 1 - step : step;

    const float* before = state(frame, step);
    float* sums = frame.at(from_state_) + direction * batch_ * gates_ + unit;
    const float* left = (phase.cell == CellKind::GruResetBefore ? memory(frame) : before) +
                        (direction * batch_ + first) * units_;
    if (layer_.rounds_state) {
      float* rounded = frame.at(rounded_, thread);
      for (Index at = 0; at < (end - first) * units_; at += units_) {
        round_to_bytes(std::span(left + at, units_), rounded + at);
      }
      left = rounded;
    }
    for (Index gate = phase.first_gate; gate < phase.end_gate; ++gate) {
      multiply(frame.target(), layout,
               {{.data = left, .stride = units_},
                end - first,
                recurrence_.matrix(frame, direction * layer_.gate_count() + gate),
                first_panel,
                end_panel,
                sums + first * gates_ + gate * units_,
                bias_at(frame, direction, 1, gate * units_ + unit),
                gates_});
    }
    const auto* lengths = frame.at<std::int64_t>(lengths_);
    const float* from_input =
        frame.at(from_input_) + (direction * times_ + time) * batch_ * gates_ + unit;
    for (Index sample = first; sample < end; ++sample) {
      const Index at = (direction * batch_ + sample) * units_ + unit;
      const bool is_running = lengths == nullptr || time < lengths[sample];
      float* kept = memory(frame) + at;
      float* after = phase.cell == CellKind::Reset ? kept : state(frame, step + 1) + at;
      float* out = frame.at(outputs_[0]) + time * state_size_ + at;
      if (is_running) {
        frame.kernels().cells[static_cast<std::size_t>(phase.cell)](
            {from_input + sample * gates_, sums + sample * gates_, units_, before + at, kept, after,
             size});
      } else {
        std::copy_n(before + at, size, after);
      }
      if (phase.cell == CellKind::Reset) {
        continue;
      }
      if (is_running) {
        std::copy_n(after, size, out);
      } else {
        std::fill_n(out, size, 0.0F);
      }
    }
  }

  Layer layer_;
  std::vector<Phase> phases_;
  Panels weights_;
  Panels recurrence_;
  Index times_;
  Index batch_;
  Index units_;
  /// The units of all gates.
  Index gates_;
  Index state_size_;
  Matrix in_;
  Location bias_;
  Location lengths_;
  std::array<Location, 2> first_states_;
  std::array<Location, 3> outputs_;
  Location from_input_;
  Location from_state_;
  Location states_;
  Workspace rounded_;
  Index unit_parts_;
  Index row_parts_;
};

}  // namespace

PlanFunction lower_recurrent(Lowering& lowering) {
  const Layer& layer = *lowering.op().as<Layer>();
  const Kernels& kernels = *lowering.target().kernels;
  lowering.require_float32();
  if (lowering.has_input(Layer::Peepholes) || layer.couples_gates || layer.clip != HUGE_VAL) {
    fail<UnsupportedError>("the kernel has no peepholes, coupled gates or clipping");
  }
  const Weights weights = lowering.weights(Layer::Weights, matrices_for(kernels, 1, true));
  // The weights of the state would be widened again in every step of time.
  const Weights recurrence =
      lowering.weights(Layer::Recurrence, matrices_for(kernels, layer.gate_count(), false));
  return [=](Planner& planner, const ir::Node& node) {
    const Panels for_inputs = weights.plan(planner, node.inputs[Layer::Weights]);
    const Panels for_states = recurrence.plan(planner, node.inputs[Layer::Recurrence]);
    planner.add("recurrent",
                flushing_denormals(RecurrentStep(planner, node, layer, for_inputs, for_states)));
  };
}

}  // namespace offramp::cpu
