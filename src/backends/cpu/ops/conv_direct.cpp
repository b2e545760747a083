#include "backends/cpu/ops/conv.hpp"

namespace offramp::cpu {

DirectConv::DirectConv(Planner& planner, ConvPlan conv, Index max_rows) : conv_(std::move(conv)) {
  if (!conv_.geometry.is_pointwise()) {
    tables_ = planner.workspace(checked_multiply(conv_.geometry.taps(), max_rows * sizeof(float*)));
    zeros_.resize(conv_.weights.layout.depth + 1);
  }
}

/// For each tap in turn, where each of `count` output pixels reads.
void DirectConv::fill_table(const float* in, Index first, Index count, const float** table) const {
  const WindowGeometry& geometry = conv_.geometry;
  const WindowGeometry::Axis x = geometry.x;
  const Index stride = conv_.in.stride;
  const float* const zeros = zeros_.data();
  for (Index done = 0; done < count;) {
    const WindowGeometry::Line line = geometry.output_line((first + done) / x.output);
    const Index begin = (first + done) % x.output;
    const Index length = std::min(x.output - begin, count - done);
    const float** entries = table + done;
    for (Index tap_z = 0; tap_z < geometry.z.kernel; ++tap_z) {
      for (Index tap_y = 0; tap_y < geometry.y.kernel; ++tap_y) {
        const Index source = geometry.input_line(line, tap_z, tap_y);
        for (Index tap_x = 0; tap_x < x.kernel; ++tap_x, entries += count) {
          for (Index i = 0, at = x.source(begin, tap_x); i < length; ++i, at += x.stride) {
            entries[i] = source >= 0 && x.holds(at) ? in + (source * x.input + at) * stride : zeros;
          }
        }
      }
    }
    done += length;
  }
}

void DirectConv::compute(const Frame& frame, const ProductGrid::Task& task, int thread, float* out,
                         Index out_stride) const {
  const float* in = frame.at(conv_.in.location) + task.product * conv_.weights.layout.depth;
  LeftRows rows;
  if (conv_.geometry.is_pointwise()) {
    rows = {.data = in + task.row * conv_.in.stride, .stride = conv_.in.stride};
  } else {
    const auto** table = frame.at<const float*>(tables_, thread);
    fill_table(in, task.row, task.rows, table);
    rows = {.table = table, .stride = task.rows};
  }
  compute(frame, task, rows, out, out_stride);
}

void DirectConv::compute(const Frame& frame, const ProductGrid::Task& task, const LeftRows& rows,
                         float* out, Index out_stride) const {
  const PanelLayout& layout = conv_.weights.layout;
  const Index column = task.product * layout.columns + task.column;
  multiply(frame.target(), layout,
           {rows, task.rows, conv_.weights.data(frame) + task.product * layout.matrix_size(),
            task.first_panel, task.end_panel, out,
            conv_.epilogue.finish(frame).moved(task.row, column), out_stride});
  conv_.epilogue.apply_rest(frame, task.row, column, task.rows, task.columns, out, out_stride);
}

void plan_direct(Planner& planner, ConvPlan conv, const Matrix& out) {
  const PanelLayout layout = conv.weights.layout;
  const ProductGrid grid(planner.target(), layout, layout.matrices, conv.geometry.output_pixels(),
                         layout.depth);
  const std::string_view name = conv.geometry.taps() == 1 && layout.depth <= conv.in_channels
                                    ? "conv pointwise"
                                    : "conv direct";
  planner.add(name, [direct = DirectConv(planner, std::move(conv), grid.max_rows()), grid, out,
                     group_size = layout.columns](const Frame& frame) {
    float* result = frame.at(out.location);
    grid.for_each(frame.team(), [&](const ProductGrid::Task& task, int thread) {
      float* block = result + task.row * out.stride + task.product * group_size + task.column;
      direct.compute(frame, task, thread, block, out.stride);
    });
  });
}

}  // namespace offramp::cpu
