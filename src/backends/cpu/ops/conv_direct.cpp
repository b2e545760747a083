#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/ops/pixel_table.hpp"

namespace offramp::cpu {

DirectConv::DirectConv(Planner& planner, ConvPlan conv, Index max_rows) : conv_(std::move(conv)) {
  if (!conv_.geometry.is_pointwise()) {
    tables_ = planner.workspace(checked_multiply(conv_.geometry.taps(), max_rows * sizeof(float*)));
    zeros_.resize(conv_.in_channels + conv_.weights.layout.depth + 1);
  }
}

LeftRows DirectConv::find_rows(const Frame& frame, const GemmGrid::Task& task, int thread) const {
  const float* in = frame.at(conv_.in.location);
  if (conv_.geometry.is_pointwise()) {
    return {.data = in + task.row * conv_.in.stride, .stride = conv_.in.stride};
  }
  const auto** table = frame.at<const float*>(tables_, thread);
  PixelTable<float>{&conv_.geometry, in, conv_.in.stride, zeros_.data()}.fill(task.row, task.rows,
                                                                              table);
  return {.table = table, .stride = task.rows};
}

bool DirectConv::is_all_padding(const LeftRows& rows, Index count, Index segment) const {
  const std::span pixels(rows.table + segment * rows.stride, count);
  return std::ranges::count(pixels, zeros_.data()) == count;
}

void DirectConv::compute(const Frame& frame, const GemmGrid::Task& task, LeftRows rows, float* out,
                         Index out_stride) const {
  const PanelLayout& layout = conv_.weights.layout;
  rows.offset = task.product * layout.depth;
  const Index column = task.product * layout.columns + task.column;
  Product product{rows,
                  task.rows,
                  conv_.weights.matrix(frame, task.product),
                  task.first_panel,
                  task.end_panel,
                  out,
                  conv_.epilogue.finish(frame).moved(task.row, column),
                  out_stride};
  // The outer taps of a widely dilated window meet only padding for many lines on end.
  if (conv_.geometry.y.dilation > 1 || conv_.geometry.x.dilation > 1) {
    Index first = 0;
    Index last = layout.segments - 1;
    for (; first < last && is_all_padding(rows, task.rows, first); ++first) {
      ++product.skipped_before;
    }
    for (; first < last && is_all_padding(rows, task.rows, last); --last) {
      ++product.skipped_after;
    }
  }
  multiply(frame.target(), layout, product);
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
  // Nearby outputs share no inputs if the window is dilated.
  const Index pixels_read = conv.geometry.y.dilation > 1 ? conv.geometry.taps() : 1;
  const GemmGrid grid(planner.target(), bundled, divide_up(groups, bundle),
                      conv.geometry.output_pixels(), bundled.depth * pixels_read);
  const bool has_one_tap =
      conv.geometry.taps() == 1 && conv.weights.layout.depth <= conv.in_channels;
  DirectConv direct(planner, std::move(conv), grid.max_rows());
  auto step = [=, direct = std::move(direct)](const Frame& frame) {
    float* result = frame.at(out.location);
    grid.for_each(frame.team(), [&](GemmGrid::Task task, int thread) {
      const LeftRows rows = direct.find_rows(frame, task, thread);
      const Index first = task.product * bundle;
      for (task.product = first; task.product < std::min(first + bundle, groups); ++task.product) {
        float* block = result + task.row * out.stride + task.product * group_size + task.column;
        direct.compute(frame, task, rows, block, out.stride);
      }
    });
  };
  planner.add(has_one_tap ? "conv pointwise" : "conv direct", flushing_denormals(std::move(step)));
}

}  // namespace offramp::cpu
