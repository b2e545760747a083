#include "backends/cpu/ops/pool.hpp"

#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// The taps of a window that meet the input or its padding.
Index padded_taps(const WindowGeometry::Axis& axis, Index position) {
  const Index room = axis.input + axis.after - axis.source(position, 0);
  return std::min(axis.kernel, divide_up(std::max<Index>(room, 0), axis.dilation));
}

}  // namespace

PoolPlan::PoolPlan(Planner& planner, const ir::Pool& pool, const Shape& input, const Shape& output)
    : kind_(pool.kind),
      count_padding_(pool.count_padding),
      geometry_(pool.window, planner.bindings(), input, output),
      channels_(output[1]),
      lists_(planner.workspace(checked_multiply(geometry_.taps(), 2 * sizeof(float*)))) {
  for (WindowGeometry::Axis* axis : {&geometry_.z, &geometry_.y, &geometry_.x}) {
    axis->after =
        std::max(axis->after, pool.ceil_mode ? 0 : axis->extent() - axis->before - axis->input);
  }
}

void PoolPlan::compute_line(const Frame& frame, Index line, const Input& in, const Matrix& out,
                            int thread) const {
  const auto& [batch, z, y, x] = geometry_;
  const WindowGeometry::Line place = geometry_.output_line(line);
  const float** const pixels = frame.at<const float*>(lists_, thread);
  const float** const lines = pixels + geometry_.taps();
  const Index line_count = list_lines(in, place, lines);
  const Index padded_lines = padded_taps(z, place.z) * padded_taps(y, place.y);
  const auto fold =
      frame.kernels().fold(kind_ == ir::PoolKind::Max ? FoldKind::Max : FoldKind::Sum).across_rows;
  float* result = frame.at(out.location) + line * x.output * out.stride;
  for (Index column = 0; column < x.output;) {
    Index count = 0;
    for (Index tap = 0; tap < x.kernel; ++tap) {
      const Index at = x.source(column, tap);
      for (Index i = 0; x.holds(at) && i < line_count; ++i) {
        pixels[count++] = lines[i] + at * in.stride;
      }
    }
    float scale = 1;
    if (kind_ == ir::PoolKind::Average && count > 0) {
      scale /= static_cast<float>(count_padding_ ? padded_lines * padded_taps(x, column) : count);
    }
    // The windows that lie wholly inside the line differ only in where they start.
    const Index room = x.input - x.extent() - x.source(column, 0);
    const Index alike = x.source(column, 0) >= 0 && room > 0 ? room / x.stride + 1 : 1;
    const Slide slide{std::min(alike, x.output - column), x.stride * in.stride, out.stride};
    fold({.table = pixels, .count = count, .size = channels_}, scale, result + column * out.stride,
         slide);
    column += slide.count;
  }
}

Index PoolPlan::list_lines(const Input& in, const WindowGeometry::Line& place,
                           const float** lines) const {
  Index count = 0;
  for (Index tap_z = 0; tap_z < geometry_.z.kernel; ++tap_z) {
    for (Index tap_y = 0; tap_y < geometry_.y.kernel; ++tap_y) {
      if (const Index source = geometry_.input_line(place, tap_z, tap_y); source >= 0) {
        lines[count++] = in.line(source);
      }
    }
  }
  return count;
}

void plan_pool(Planner& planner, const PoolPlan& pool, const Matrix& in, const Matrix& out) {
  planner.add("pool", [=](const Frame& frame) {
    const WindowGeometry& geometry = pool.geometry();
    const float* image = frame.at(in.location);
    const auto input_line = [&](Index line) { return image + line * geometry.x.input * in.stride; };
    const Index cost = geometry.x.output * (pool.channels() + max_lanes) * geometry.taps() / 2;
    frame.for_ranges(geometry.output_lines(), cost, [&](Index begin, Index end, int thread) {
      for (Index line = begin; line < end; ++line) {
        pool.compute_line(frame, line, {input_line, in.stride}, out, thread);
      }
    });
  });
}

PlanFunction lower_pool(Lowering& lowering) {
  const ir::Pool& pool = *lowering.op().as<ir::Pool>();
  require_supported(pool.window);
  if (pool.kind == ir::PoolKind::Max && is_byte(lowering.input_type(0).dtype)) {
    return lower_byte_pool(lowering);
  }
  lowering.require_float32();
  return [pool](Planner& planner, const ir::Node& node) {
    const AxisOrder order = channels_last(pool.window.rank() + 2);
    const Matrix in = planner.matrix_input(node.inputs[0], order);
    const Matrix out = planner.matrix_output(node.output(), order);
    plan_pool(planner, {planner, pool, planner.shape(node.inputs[0]), planner.shape(node.output())},
              in, out);
  };
}

}  // namespace offramp::cpu
