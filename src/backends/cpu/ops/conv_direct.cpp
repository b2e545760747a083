#include "backends/cpu/ops/conv.hpp"

namespace offramp::cpu {

DirectConv::DirectConv(Planner& planner, ConvPlan conv, Index max_rows) : conv_(std::move(conv)) {
  if (!conv_.geometry.is_pointwise()) {
    tables_ = planner.workspace(checked_multiply(conv_.geometry.taps(), max_rows * sizeof(float*)));
    zeros_.resize(conv_.in_channels + conv_.weights.layout.depth + 1);
  }
}

/// Where neighbouring outputs read in one input line, which is null if it is padding.
void DirectConv::list_pixels(const float* line, Index first,
                             std::span<const float*> entries) const {
  const Index step = conv_.geometry.x.stride;
  const Index width = line == nullptr ? 0 : conv_.geometry.x.input;
  const Index stride = conv_.in.stride;
  Index begin = 0;
  Index end = std::ssize(entries);
  for (; begin < end && first + begin * step < 0; ++begin) {
    entries[begin] = zeros_.data();
  }
  for (; begin < end && first + (end - 1) * step >= width; --end) {
    entries[end - 1] = zeros_.data();
  }
#pragma GCC unroll 4
  for (Index i = begin; i < end; ++i) {
    entries[i] = line + (first + i * step) * stride;
  }
}

/// For each tap in turn, where each of `count` output pixels reads.
void DirectConv::fill_table(const float* in, Index first, Index count, const float** table) const {
  const WindowGeometry& geometry = conv_.geometry;
  const WindowGeometry::Axis x = geometry.x;
  for (Index done = 0; done < count;) {
    const auto [line_index, begin] = divide(first + done, x.output);
    const WindowGeometry::Line line = geometry.output_line(line_index);
    const Index length = std::min(x.output - begin, count - done);
    const float** entries = table + done;
    for (Index tap_z = 0; tap_z < geometry.z.kernel; ++tap_z) {
      for (Index tap_y = 0; tap_y < geometry.y.kernel; ++tap_y) {
        const Index source = geometry.input_line(line, tap_z, tap_y);
        for (Index tap_x = 0; tap_x < x.kernel; ++tap_x, entries += count) {
          list_pixels(source < 0 ? nullptr : in + source * x.input * conv_.in.stride,
                      x.source(begin, tap_x), std::span(entries, length));
        }
      }
    }
    done += length;
  }
}

LeftRows DirectConv::find_rows(const Frame& frame, const ProductGrid::Task& task,
                               int thread) const {
  const float* in = frame.at(conv_.in.location);
  if (conv_.geometry.is_pointwise()) {
    return {.data = in + task.row * conv_.in.stride, .stride = conv_.in.stride};
  }
  const auto** table = frame.at<const float*>(tables_, thread);
  fill_table(in, task.row, task.rows, table);
  return {.table = table, .stride = task.rows};
}

void DirectConv::compute(const Frame& frame, const ProductGrid::Task& task, LeftRows rows,
                         float* out, Index out_stride) const {
  const PanelLayout& layout = conv_.weights.layout;
  rows.offset = task.product * layout.depth;
  const Index column = task.product * layout.columns + task.column;
  multiply(frame.target(), layout,
           {rows, task.rows, conv_.weights.data(frame) + task.product * layout.matrix_size(),
            task.first_panel, task.end_panel, out,
            conv_.epilogue.finish(frame).moved(task.row, column), out_stride});
  conv_.epilogue.apply_rest(frame, task.row, column, task.rows, task.columns, out, out_stride);
}

void plan_direct(Planner& planner, ConvPlan conv, const Matrix& out) {
  // Narrow groups go in bundles, which share the table and use whole cache lines.
  constexpr Index bundle_channels = 64;
  const Index groups = conv.weights.layout.matrices;
  const Index group_size = conv.weights.layout.columns;
  const Index bundle = std::clamp<Index>(bundle_channels / group_size, 1, groups);
  PanelLayout bundled = conv.weights.layout;
  bundled.depth *= bundle;
  const ProductGrid grid(planner.target(), bundled, divide_up(groups, bundle),
                         conv.geometry.output_pixels(), bundled.depth);
  const bool has_one_tap =
      conv.geometry.taps() == 1 && conv.weights.layout.depth <= conv.in_channels;
  DirectConv direct(planner, std::move(conv), grid.max_rows());
  planner.add(has_one_tap ? "conv pointwise" : "conv direct", [=, direct = std::move(direct)](
                                                                  const Frame& frame) {
    float* result = frame.at(out.location);
    grid.for_each(frame.team(), [&](ProductGrid::Task task, int thread) {
      const LeftRows rows = direct.find_rows(frame, task, thread);
      const Index first = task.product * bundle;
      for (task.product = first; task.product < std::min(first + bundle, groups); ++task.product) {
        float* block = result + task.row * out.stride + task.product * group_size + task.column;
        direct.compute(frame, task, rows, block, out.stride);
      }
    });
  });
}

}  // namespace offramp::cpu
