#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/ops/pixel_table.hpp"

namespace offramp::cpu {
namespace {

/// With fewer channels, adding a tap's results to their pixels costs more than its padding would.
constexpr Index least_sparse_depth = 32;

/// Whether so many taps of a dilated window meet padding that it pays to leave those out.
bool is_mostly_padding(const ConvPlan& conv) {
  double share = 1;
  for (const WindowGeometry::Axis& axis : {conv.geometry.z, conv.geometry.y, conv.geometry.x}) {
    if (axis.dilation == 1) {
      continue;
    }
    Index inside = 0;
    for (Index tap = 0; tap < axis.kernel; ++tap) {
      const auto before = [&](Index place) {
        const Index distance = std::max<Index>(place - axis.source(0, tap), 0);
        return std::min(divide_up(distance, axis.stride), axis.output);
      };
      inside += before(axis.input) - before(0);
    }
    share *= static_cast<double>(inside) / static_cast<double>(axis.kernel * axis.output);
  }
  return share < 0.8 && conv.weights.layout.depth >= least_sparse_depth;
}

bool outgrows_cache(const Processor& target, const ConvPlan& conv) {
  const PanelLayout& layout = conv.weights.layout;
  const Index size = conv.geometry.input_pixels() * conv.in.stride;
  const bool skips_input = conv.geometry.y.stride > conv.geometry.y.extent();
  return layout.matrices == 1 && layout.size() <= target.level2_floats() / 4 &&
         size / target.threads > target.level2_floats() / 2 && !skips_input &&
         conv.in.stride <= 2 * conv.in_channels;
}

}  // namespace

DirectConv::DirectConv(Planner& planner, ConvPlan conv, Index max_rows)
    : conv_(std::move(conv)), streams_input_(outgrows_cache(planner.target(), conv_)) {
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

std::span<const float> DirectConv::input_after(const Frame& frame,
                                               const GemmGrid::Task& task) const {
  if (!streams_input_) {
    return {};
  }
  // The input is swept at the pace of the output, and as far ahead as the window is tall.
  const WindowGeometry& geometry = conv_.geometry;
  const Index pixels = geometry.input_pixels();
  const double pace = static_cast<double>(pixels) / static_cast<double>(geometry.output_pixels());
  const Index lead = (geometry.y.extent() - 1) * geometry.x.input;
  const auto place = [&](Index row) {
    const auto pixel = static_cast<Index>(static_cast<double>(row) * pace) + lead;
    return frame.at(conv_.in.location) + std::min(pixel, pixels - 1) * conv_.in.stride;
  };
  return {place(task.row + task.rows), place(task.row + 2 * task.rows)};
}

void DirectConv::leave_out_padding(Planner& planner, Index max_rows) {
  if (is_mostly_padding(conv_)) {
    tap_by_tap_ = {planner.workspace(max_rows * sizeof(float*)),
                   planner.workspace(max_rows * conv_.weights.layout.columns * sizeof(float))};
  }
}

/// Multiplies each tap but the middle one by the pixels that it meets, and leaves the sums in C.
void DirectConv::add_outer_taps(const Frame& frame, Product product, Index columns,
                                int thread) const {
  const PanelLayout& layout = conv_.weights.layout;
  const LeftRows all = product.a;
  const Index rows = product.rows;
  float* const out = std::exchange(product.c, frame.at(tap_by_tap_->terms, thread));
  const Index out_stride = std::exchange(product.c_stride, columns);
  const auto** pixels = frame.at<const float*>(tap_by_tap_->pixels, thread);
  product.a = {.table = pixels, .offset = all.offset};
  product.finish = {};
  for (Index row = 0; row < rows; ++row) {
    std::fill_n(out + row * out_stride, columns, 0.0F);
  }
  for (Index tap = 0; tap < layout.segments; ++tap) {
    const std::span met(all.table + tap * all.stride, rows);
    product.rows = std::ranges::remove_copy(met, pixels, zeros_.data()).out - pixels;
    if (tap == layout.segments / 2 || product.rows == 0) {
      continue;
    }
    product.skipped_before = tap;
    product.skipped_after = layout.segments - 1 - tap;
    multiply(frame.target(), layout, product);
    const float* terms = product.c;
    for (Index row = 0; row < rows; ++row) {
      if (float* sums = out + row * out_stride; met[row] != zeros_.data()) {
        frame.kernels().map(MapKind::Add)({{{{sums}, {terms}}}, sums, 0, 1, columns});
        terms += columns;
      }
    }
  }
}

void DirectConv::compute(const Frame& frame, const GemmGrid::Task& task, LeftRows rows, float* out,
                         Index out_stride, int thread, const Ahead& ahead) const {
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
  product.ahead = ahead;
  if (tap_by_tap_) {
    add_outer_taps(frame, product, task.columns, thread);
    product.skipped_before = layout.segments / 2;
    product.skipped_after = layout.segments - 1 - product.skipped_before;
    product.accumulates = true;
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
  direct.leave_out_padding(planner, grid.max_rows());
  auto step = [=, direct = std::move(direct)](const Frame& frame) {
    float* result = frame.at(out.location);
    grid.for_each(frame.team(), [&](GemmGrid::Task task, int thread) {
      const LeftRows rows = direct.find_rows(frame, task, thread);
      const Index first = task.product * bundle;
      for (task.product = first; task.product < std::min(first + bundle, groups); ++task.product) {
        float* block = result + task.row * out.stride + task.product * group_size + task.column;
        direct.compute(frame, task, rows, block, out.stride, thread,
                       {direct.input_after(frame, task)});
      }
    });
  };
  planner.add(has_one_tap ? "conv pointwise" : "conv direct", flushing_denormals(std::move(step)));
}

}  // namespace offramp::cpu
