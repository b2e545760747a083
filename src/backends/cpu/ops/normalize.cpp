#include "backends/cpu/ops/lowering.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::cpu {
namespace {

/// In copies of an element.
constexpr Index softmax_cost = 6;
constexpr Index norm_cost = 3;

/// A step that maps each row of a dense input to a row of a dense output.
template <class RowFunction>
void plan_rows(Planner& planner, std::string_view name, const ir::Node& node,
               const AxisOrder& order, Index size, Index cost, RowFunction function) {
  const Location in = planner.layout().input(node.inputs[0], order).location;
  const View out = planner.layout().output(node.output(), order);
  planner.add(name, [=, rows = out.size() / size, to = out.location](const Frame& frame) {
    frame.for_ranges(rows, size * cost, [&](Index begin, Index end, int /*thread*/) {
      const float* source = frame.at(in);
      float* result = frame.at(to);
      for (Index row = begin; row < end; ++row) {
        function(frame, source + row * size, result + row * size);
      }
    });
  });
}

/// Whether a scale or bias has one element for each that is normalised together.
bool spans_row(const Dims& parameter, const Dims& x, int first_axis) {
  Dims expected(first_axis, 1);
  expected.insert(expected.end(), x.begin() + first_axis, x.end());
  Dims padded(x.size() - parameter.size(), 1);
  padded.insert(padded.end(), parameter.begin(), parameter.end());
  return padded == expected;
}

}  // namespace

PlanFunction lower_softmax(Lowering& lowering) {
  lowering.require_float32();
  return [softmax = *lowering.op().as<ir::Softmax>()](Planner& planner, const ir::Node& node) {
    const View in = planner.layout().input(node.inputs[0]);
    const Index size = in.shape[softmax.axis];
    plan_rows(planner, "softmax", node, with_innermost(in.order(), softmax.axis), size,
              softmax_cost,
              [size, log = softmax.log](const Frame& frame, const float* from, float* to) {
                frame.kernels().softmax_row({.in = from, .out = to, .size = size, .log = log});
              });
  };
}

PlanFunction lower_norm(Lowering& lowering) {
  const ir::Norm& norm = *lowering.op().as<ir::Norm>();
  lowering.require_float32();
  for (const int i : {1, 2}) {
    if (lowering.has_input(i) &&
        !spans_row(lowering.input_type(i).shape, lowering.input_type(0).shape, norm.first_axis)) {
      fail<UnsupportedError>("the scale and bias must have the shape of the normalised axes");
    }
  }
  return [norm](Planner& planner, const ir::Node& node) {
    const View in = planner.layout().input(node.inputs[0]);
    AxisOrder order = in.order();
    for (int axis = norm.first_axis; axis < in.rank(); ++axis) {
      order = with_innermost(std::move(order), axis);
    }
    const Index size = element_count(std::span(in.shape).subspan(norm.first_axis));
    const Location scale = planner.dense_input(node.input(1));
    const Location bias = planner.dense_input(node.input(2));
    plan_rows(planner, "norm", node, order, size, norm_cost,
              [=](const Frame& frame, const float* from, float* to) {
                frame.kernels().norm_row({from, to, size, frame.at(scale), frame.at(bias),
                                          static_cast<float>(norm.epsilon), norm.subtract_mean});
              });
  };
}

}  // namespace offramp::cpu
