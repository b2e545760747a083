#include "ir/ops/rotary.hpp"

#include "backends/cpu/ops/heads.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

struct RotaryStep {
  Shape shape;
  Index pairs;
  bool interleaved;
  Heads in;
  Heads cosines;
  Heads sines;
  Heads out;

  void operator()(const Frame& frame) const {
    frame.for_ranges(
        shape[0] * shape[2], 4 * shape[1] * shape[3], [&](Index begin, Index end, int) {
          for (Index i = begin; i < end; ++i) {
            const auto [sample, position] = divide(i, shape[2]);
            turn(in.at(frame, sample, 0, position), cosines.at(frame, sample, 0, position),
                 sines.at(frame, sample, 0, position), out.at(frame, sample, 0, position));
          }
        });
  }

  /// All heads at one position.
  void turn(const float* x, const float* cos, const float* sin, float* y) const {
    const Index step = interleaved ? 2 : 1;
    const Index apart = interleaved ? 1 : pairs;
    for (Index head = 0; head < shape[1]; ++head, x += in.head_stride, y += out.head_stride) {
      for (Index pair = 0, i = 0; pair < pairs; ++pair, i += step) {
        const float a = x[i];
        const float b = x[i + apart];
        const float c = cos[pair * cosines.column_stride];
        const float s = sin[pair * sines.column_stride];
        y[i] = a * c - b * s;
        y[i + apart] = a * s + b * c;
      }
      std::copy(x + 2 * pairs, x + shape[3], y + 2 * pairs);
    }
  }
};

}  // namespace

PlanFunction lower_rotary(Lowering& lowering) {
  for (const int i : {0, 1, 2}) {
    if (lowering.input_type(i).dtype != DType::Float32) {
      fail<UnsupportedError>("the Rotary kernel takes float32, not {}",
                             lowering.input_type(i).dtype);
    }
  }
  return [op = *lowering.op().as<ir::Rotary>()](Planner& planner, const ir::Node& node) {
    const View x = with_adjacent_columns(planner, node.inputs[0]);
    const Index pairs = planner.shape(node.inputs[1])[2];
    const auto angles = [&](int i) {
      const View all = planner.layout().input(node.inputs[i]);
      return Heads::of(
          all.broadcast_to({1, x.shape[0], x.shape[2], pairs}).transposed({1, 0, 2, 3}));
    };
    RotaryStep step{x.shape, pairs, op.interleaved, Heads::of(x), angles(1), angles(2), {}};
    step.out = Heads::of(planner.layout().output(node.output(), {0, 2, 1, 3}));
    planner.add("rotary", std::move(step));
  };
}

}  // namespace offramp::cpu
