#include "backends/cpu/ops/pool.hpp"

#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/ops/pool_separable.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

ir::Window window_with_overhang(const ir::Pool& pool, const Shape& input) {
  ir::Window window = pool.window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    window.pads_after[axis] = pool.padding_after(axis, input[axis + 2]);
  }
  return window;
}

constexpr Index longest_folded_step = 16;

/// For few channels: folds all that lies between the first window and the last as one long row,
/// and keeps the results that belong to windows. It moves `pixels`, the table of the rows, along.
void fold_along_line(decltype(FoldKernels::across_rows) fold, const float** pixels, RowSet rows,
                     float scale, float* out, const Slide& slide) {
  const Index channels = rows.size;
  if (slide.input_step == channels && slide.output_step == channels) {
    rows.size *= slide.count;
    fold(rows, scale, out, {});
    return;
  }
  constexpr Index at_once = 64;
  std::array<float, at_once * longest_folded_step> all;
  for (Index done = 0; done < slide.count; done += at_once) {
    const Index count = std::min(at_once, slide.count - done);
    rows.size = (count - 1) * slide.input_step + channels;
    fold(rows, scale, all.data(), {});
    copy_block(reinterpret_cast<const std::byte*>(all.data()), {slide.input_step, 1},
               reinterpret_cast<std::byte*>(out + done * slide.output_step), {slide.output_step, 1},
               count, channels, sizeof(float));
    for (const float*& pixel : std::span(pixels, rows.count)) {
      pixel += count * slide.input_step;
    }
  }
}

}  // namespace

PoolPlan::PoolPlan(Planner& planner, const ir::Pool& pool, const Shape& input, const Shape& output)
    : kind_(pool.kind),
      count_padding_(pool.count_padding),
      geometry_(window_with_overhang(pool, input), planner.bindings(), input, output),
      channels_(output[1]),
      lists_(planner.workspace(checked_multiply(geometry_.taps(), 2 * sizeof(float*)))) {}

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
    const RowSet rows{.table = pixels, .count = count, .size = channels_};
    if (channels_ < frame.kernels().lanes && slide.input_step >= channels_ &&
        slide.input_step <= longest_folded_step && slide.count > 1) {
      fold_along_line(fold, pixels, rows, scale, result + column * out.stride, slide);
    } else {
      fold(rows, scale, result + column * out.stride, slide);
    }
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

namespace {

/// Pools row-major channels as so many images of one, which saves both changes of layout.
bool plan_pool_of_planes(Planner& planner, const ir::Node& node, const ir::Pool& pool) {
  View in = planner.layout().input(node.inputs[0]);
  if (!in.is_dense(row_major(in.rank()))) {
    return false;
  }
  const WindowGeometry geometry(window_with_overhang(pool, in.shape), planner.bindings(), in.shape,
                                planner.shape(node.output()));
  if (suits_separable_pool(geometry)) {
    const View out = planner.layout().output(node.output(), row_major(in.rank()));
    plan_separable_pool(planner, pool, geometry, in, out.location);
    return true;
  }
  if (in.shape[1] >= planner.target().kernels->lanes) {
    return false;
  }
  View out = planner.layout().output(node.output(), row_major(in.rank()));
  for (Shape* shape : {&in.shape, &out.shape}) {
    shape->front() *= std::exchange((*shape)[1], 1);
  }
  plan_pool(planner, {planner, pool, in.shape, out.shape}, {in.location, 1}, {out.location, 1});
  return true;
}

}  // namespace

PlanFunction lower_pool(Lowering& lowering) {
  const ir::Pool& pool = *lowering.op().as<ir::Pool>();
  require_supported(pool.window);
  if (pool.kind == ir::PoolKind::Max && is_byte(lowering.input_type(0).dtype)) {
    return lower_byte_pool(lowering);
  }
  lowering.require_float32();
  return [pool](Planner& planner, const ir::Node& node) {
    if (plan_pool_of_planes(planner, node, pool)) {
      return;
    }
    const AxisOrder order = channels_last(pool.window.rank() + 2);
    const Matrix in = planner.matrix_input(node.inputs[0], order);
    const Matrix out = planner.matrix_output(node.output(), order);
    plan_pool(planner, {planner, pool, planner.shape(node.inputs[0]), planner.shape(node.output())},
              in, out);
  };
}

}  // namespace offramp::cpu
