#include "backends/cpu/ops/axis_split.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::cpu {
namespace {

/// In copies of an element.
constexpr Index softmax_cost = 6;
constexpr Index norm_cost = 3;
/// An axis that fills a vector at most is moved outwards, so that the lanes hold separate
/// softmaxes.
constexpr Index short_axis = 16;
constexpr Index strip_width = 128;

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

/// Softmax along an outer axis, for a strip of inner positions that share the vectors.
void softmax_strip(const Kernels& kernels, const RowSet& in, float* out) {
  std::array<float, strip_width> totals;
  const MapBlock::Operand result{out, in.stride};
  MapBlock block{{{{in.data, in.stride}, {totals.data()}}}, out, in.stride, in.count, in.size};
  kernels.fold(FoldKind::Max).across_rows(in, 1, totals.data(), {});
  kernels.map(MapKind::Sub)(block);
  block.operands[0] = result;
  kernels.map(MapKind::Exp)(block);
  kernels.fold(FoldKind::Sum)
      .across_rows({out, in.stride, nullptr, in.count, in.size}, 1, totals.data(), {});
  kernels.map(MapKind::Div)(block);
}

void plan_softmax_strips(Planner& planner, const ir::Node& node, const AxisOrder& order,
                         const AxisSplit& split) {
  const Location in = planner.layout().input(node.inputs[0], order).location;
  const Location out = planner.layout().output(node.output(), order).location;
  planner.add("softmax", [=, strips = divide_up(split.inner, strip_width)](const Frame& frame) {
    const Index cost = split.size * split.inner / strips * softmax_cost;
    frame.for_ranges(split.outer * strips, cost, [&](Index begin, Index end, int /*thread*/) {
      for (Index i = begin; i < end; ++i) {
        const auto [outer, strip] = divide(i, strips);
        const Index offset = outer * split.size * split.inner + strip * strip_width;
        const Index width = std::min(strip_width, split.inner - strip * strip_width);
        softmax_strip(frame.kernels(),
                      {frame.at(in) + offset, split.inner, nullptr, split.size, width},
                      frame.at(out) + offset);
      }
    });
  });
}

void plan_softmax(Planner& planner, const ir::Node& node, const ir::Softmax& softmax) {
  const View in = planner.layout().input(node.inputs[0]);
  const Index size = in.shape[softmax.axis];
  AxisOrder order = in.order();
  if (size <= short_axis) {
    std::erase(order, softmax.axis);
    order.insert(order.begin(), softmax.axis);
  }
  const AxisSplit split = AxisSplit::of(in.shape, order, {softmax.axis});
  if (!softmax.log && split.inner >= max_lanes) {
    plan_softmax_strips(planner, node, order, split);
    return;
  }
  plan_rows(planner, "softmax", node, with_innermost(in.order(), softmax.axis), size, softmax_cost,
            [size, log = softmax.log](const Frame& frame, const float* from, float* to) {
              frame.kernels().softmax_row({.in = from, .out = to, .size = size, .log = log});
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
    plan_softmax(planner, node, softmax);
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
